"""A series: experiments in which new checkpoints challenge a champion."""

from sqlalchemy import select
from sqlalchemy.orm import joinedload, selectinload

from robot_arena.broker.experiments.access import is_insider
from robot_arena.broker.experiments.provenance import policy_provenance
from robot_arena.broker.experiments.queries import summary_of
from robot_arena.broker.http.access import Access, viewer
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import Steady, api_blueprint, route
from robot_arena.broker.people.organizations import find_organization
from robot_arena.broker.sessions.visibility import experiments_shown_to
from robot_arena.core.database.tables.experiments import Analysis, Experiment, ExperimentEntry
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api import series as api
from robot_arena.wire.api.experiments import ENDED

blueprint = api_blueprint("Series")


@route(blueprint, "GET", "/series/<name:name>", Access.PUBLIC)
def get_series(db: Steady, name: str, query: api.SeriesQuery) -> api.Series:
    """The champion, and each challenge with its outcome and its policies' rates."""
    entries = selectinload(Experiment.entries).joinedload(ExperimentEntry.version)
    policies_too = entries.joinedload(PolicyVersion.policy)
    rows = db.execute(
        select(Experiment, Analysis.result["policies"])
        .filter_by(series=name, discarded=False, organization_id=_owner(db, name, query))
        .outerjoin(Analysis)
        .where(experiments_shown_to(viewer()))
        .options(joinedload(Experiment.analysis), policies_too)
        .order_by(Experiment.id)
    ).all()
    champion, challenges = None, []
    for experiment, rates in rows:
        summary, hosts = summary_of(db, experiment), is_insider(viewer(), experiment)
        policies = {each.name: policy_provenance(each, hosts) for each in experiment.entries}
        ended = summary.state in ENDED
        won = ended and summary.answer == "yes" and summary.best != summary.baseline
        promoted = summary.best if won else None
        # A series that begins with no baseline needs a champion all the same.
        first = summary.pick if ended and champion is None else None
        if holder := promoted or summary.baseline or first:
            champion = api.Champion(
                **dict(policies[holder]),
                experiment_id=experiment.public_id,
                proved=bool(promoted or (champion and champion.proved)),
            )
        challenges.append(
            api.Challenge(
                **dict(summary),
                promoted=promoted,
                rates=rates or [],
                provenance=list(policies.values()),
            )
        )
    organization = challenges[0].organization
    return api.Series(
        name=name, organization=organization, champion=champion, challenges=challenges
    )


def _owner(db: Transaction, name: str, query: api.SeriesQuery) -> int:
    who = viewer()
    shown = select(Experiment.organization_id).filter_by(series=name, discarded=False)
    owners = set(db.scalars(shown.where(experiments_shown_to(who))))
    if query.organization:
        named = find_organization(db, query.organization)
        owners &= {named.id} if named else set()
    elif who and who.organization_id in owners:
        owners &= {who.organization_id}
    if not owners:
        raise Refusal(404, "there is no such series, or it is private")
    if len(owners) > 1:
        raise Refusal(409, "several have a series of this name; name one", field="organization")
    return owners.pop()
