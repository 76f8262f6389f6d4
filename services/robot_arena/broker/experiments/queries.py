"""Experiments and their finished rounds, as the API describes them."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Select, func, select
from sqlalchemy.orm import aliased, selectinload

from robot_arena.broker.experiments.access import may_manage
from robot_arena.broker.experiments.servers import has_open_round, server_state
from robot_arena.broker.http.access import Caller
from robot_arena.broker.sessions.browsing import episode_view, media_of
from robot_arena.broker.sessions.counting import covers
from robot_arena.broker.sessions.visibility import PAIR_RELEASED, without_emails
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.integrity import Void
from robot_arena.core.database.tables.sessions import Correction, Episode, Hold, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.experiments import FINISHED, STANDING
from robot_arena.wire.api import experiments as api
from robot_arena.wire.api import sessions
from robot_arena.wire.api.experiments import ExperimentState
from robot_arena.wire.api.sessions import CorrectionState, SessionStatus


def is_current(experiment: Experiment) -> bool:
    return experiment.analysis is not None and experiment.analysis.revision >= experiment.revision


def standing_of(experiment: Experiment) -> api.Standing:
    """An experiment has ended only once its result says so for all that has happened."""
    analysis = experiment.analysis
    state = ExperimentState(analysis.state) if analysis else ExperimentState.RUNNING
    if experiment.imported and not analysis:
        state = ExperimentState.WAITING
    if experiment.stopped_at and state is not ExperimentState.DECIDED:
        state = ExperimentState.STOPPED
    if state in api.ENDED and not is_current(experiment):
        state = ExperimentState.WAITING
    return api.Standing(
        state=state,
        rollouts=analysis.rollouts if analysis else 0,
        budget=experiment.budget,
        policies_left=len(analysis.playing if analysis else experiment.policies),
    )


def summary_of(experiment: Experiment) -> api.ExperimentSummary:
    copied = ("name", "platform", "policies", "published", "imported", "baseline", "created_at")
    return api.ExperimentSummary(
        experiment_id=experiment.public_id,
        organization=experiment.organization.name,
        best=experiment.analysis.best if experiment.analysis else None,
        summary=experiment.analysis.summary if experiment.analysis else None,
        **dict(standing_of(experiment)),
        **{name: getattr(experiment, name) for name in copied},
    )


def detail_of(db: Transaction, experiment: Experiment, who: Caller | None) -> api.Experiment:
    manageable, servers = may_manage(who, experiment), None
    if manageable and not has_open_round(db, experiment):
        servers = [server_state(db, entry) for entry in experiment.entries]
    changes = sorted(_changes(db, experiment), key=lambda change: change.round)
    for change in changes:
        change.reason = without_emails(change.reason)
    return api.Experiment(
        result=(experiment.analysis and experiment.analysis.result) or None,
        current=is_current(experiment),
        stop_reason=experiment.stop_reason and without_emails(experiment.stop_reason),
        changes=changes,
        manageable=manageable,
        servers=servers,
        **dict(summary_of(experiment)),
        **{name: getattr(experiment, name) for name in ("tasks", "margin", "confidence")},
    )


def finished_rounds(experiment: Experiment, order: str) -> Select[*tuple[Any, ...]]:
    """Rows for `round_of`."""
    episodes = (Session.episodes, Session.cut_episodes)
    loaded = (selectinload(Round.session).selectinload(each) for each in episodes)
    rounds = (
        select(Round, PAIR_RELEASED.label("named"))
        .join_from(Round, Session)
        .where(Round.experiment_id == experiment.id, STANDING, Session.status.in_(FINISHED))
        .options(*(each.selectinload(Episode.uploads) for each in loaded))
    )
    analysed = experiment.analysis if not experiment.imported else None
    leaders = analysed.result["policies"][:2] if analysed else []
    if order == "difference" and len(leaders) == 2:
        versions = {entry.name: entry.version_id for entry in experiment.entries}
        first, second = (_score(versions[leader["policy"]]) for leader in leaders)
        gap = func.coalesce(func.abs(first - second), -1)
        rounds = rounds.order_by(Session.status != SessionStatus.SCORED, gap.desc())
    return rounds.order_by(Round.number)


def round_of(db: Transaction, experiment: Experiment, row: Round, named: bool) -> api.Round:
    session, media = row.session, media_of(db, row.session)
    names = {entry.version_id: entry.name for entry in experiment.entries}

    def views(episodes: list[Episode]) -> list[sessions.Episode]:
        if not named:
            return [episode_view(each, media, named) for each in episodes]
        ordered = sorted(episodes, key=lambda each: list(names).index(each.version_id))
        return [
            episode_view(each, media, named).model_copy(update={"policy": names[each.version_id]})
            for each in ordered
        ]

    return api.Round(
        number=row.number,
        cycle=row.cycle,
        session_id=session.public_id,
        task=session.instruction,
        status=SessionStatus(session.status),
        note=without_emails(session.feedback),
        episodes=views(session.episodes),
        cut_episodes=views(session.cut_episodes),
    )


def _score(version_id: int) -> Any:
    episode = aliased(Episode)
    own = select(episode.progress).filter_by(version_id=version_id, cut_reason=None)
    return own.where(episode.session_id == Round.session_id).correlate(Round).scalar_subquery()


def _changes(db: Transaction, experiment: Experiment) -> Iterator[api.Change]:
    names = {entry.version_id: entry.name for entry in experiment.entries}
    rounds = select(Round.number, Session).join_from(Round, Session)
    rounds = rounds.where(Round.experiment_id == experiment.id)
    # Nothing is said of a round until its policies are named.
    judged = rounds.where(Session.status.in_(FINISHED), PAIR_RELEASED)

    def change(number: int, session: Session, **fields: Any) -> api.Change:
        return api.Change(round=number, session_id=session.public_id, **fields)

    for number, session in db.execute(rounds.where(~STANDING)):
        yield change(number, session, kind="replayed", reason="Its station left it unfinished.")
    cuts = judged.add_columns(Episode).join(Episode, Episode.session_id == Session.id)
    for number, session, cut in db.execute(cuts.where(Episode.cut_reason.is_not(None))):
        detail = "" if cut.progress is None else f"It had scored {cut.progress:.0%}."
        policy, reason = names[cut.version_id], cut.cut_reason
        yield change(number, session, kind="rerun", policy=policy, detail=detail, reason=reason)
    corrections = judged.add_columns(Correction).join(
        Correction, Correction.session_id == Session.id
    )
    applied = corrections.where(Correction.state == CorrectionState.APPLIED)
    for number, session, made in db.execute(applied.order_by(Correction.id)):
        for label, score in made.after.get("progress", {}).items():
            yield change(
                number,
                session,
                kind="correction",
                policy=names[session.episode(label).version_id],
                detail=f"From {made.before['progress'][label]:.0%} to {score:.0%}.",
                reason=made.reason,
            )
    holds = rounds.add_columns(Hold).join(Hold, Hold.session_id == Session.id)
    for number, session, hold in db.execute(holds.where(STANDING)):
        detail = f"An operator {hold.decision} it." if hold.decision else "An operator must decide."
        yield change(number, session, kind="hold", detail=detail, reason=hold.detail)
    own_rounds = select(Round.session_id).filter_by(experiment_id=experiment.id)
    voids = select(Void).where(Void.session_id.is_(None) | Void.session_id.in_(own_rounds))
    if not (made_voids := db.scalars(voids.order_by(Void.id)).all()):
        return
    for number, session in db.execute(judged):
        for void in made_voids:
            later = void.restored_at and session.closed_at and void.restored_at < session.closed_at
            if covers(void, session) and not later:
                yield change(number, session, kind="void", reason=void.reason)
                if void.restored_at:
                    yield change(number, session, kind="restore", reason=void.restore_reason)
