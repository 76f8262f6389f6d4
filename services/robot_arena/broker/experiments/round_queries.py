"""An experiment's finished rounds, as the API lists them."""

from typing import Any

from sqlalchemy import ColumnElement, Select, exists, func, select
from sqlalchemy.orm import aliased, selectinload

from robot_arena.broker.experiments.changes import CRASHED
from robot_arena.broker.http.routing import from_row
from robot_arena.broker.sessions.browsing import episode_view, media_of
from robot_arena.broker.sessions.visibility import PAIR_RELEASED, without_emails
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.experiments import FINISHED, STANDING, scene_key, seed_of
from robot_arena.wire.api import rounds as api
from robot_arena.wire.api import sessions
from robot_arena.wire.api.sessions import SessionStatus

_OUTCOMES = {"success": Episode.progress == 1, "failure": Episode.progress < 1, "crashed": CRASHED}


def finished_rounds(experiment: Experiment, query: api.RoundQuery) -> Select[*tuple[Any, ...]]:
    """Rows for `round_of`."""
    episodes = (Session.episodes, Session.cut_episodes)
    loaded = (selectinload(Round.session).selectinload(each) for each in episodes)
    rounds = (
        select(Round, PAIR_RELEASED.label("named"))
        .join_from(Round, Session)
        .where(Round.experiment_id == experiment.id, STANDING, Session.status.in_(FINISHED))
        .where(*_filters(experiment, query))
        .options(*(each.selectinload(Episode.uploads) for each in loaded))
    )
    analysed = query.order == "difference" and not experiment.imported and experiment.analysis
    if analysed and len(leaders := analysed.result["policies"][:2]) == 2:
        versions = {entry.name: entry.version_id for entry in experiment.entries}
        first, second = (_score(versions[leader["policy"]]) for leader in leaders)
        gap = func.coalesce(func.abs(first - second), -1)
        rounds = rounds.order_by(Session.status != SessionStatus.SCORED, gap.desc())
    return rounds.order_by(Round.number.desc() if query.order == "newest" else Round.number)


def round_of(db: Transaction, experiment: Experiment, row: Round, named: bool) -> api.Round:
    session, media = row.session, media_of(db, row.session)
    names = {entry.version_id: entry.name for entry in experiment.entries}

    def views(episodes: list[Episode]) -> list[sessions.Episode]:
        if not named:
            return [episode_view(each, media, named) for each in episodes]
        return [
            episode_view(each, media, named).model_copy(
                update={"policy": names[each.version_id], "progress": each.progress}
            )
            for each in sorted(episodes, key=lambda each: list(names).index(each.version_id))
        ]

    return from_row(
        api.Round,
        row,
        session_id=session.public_id,
        instruction=session.instruction,
        seed=seed_of(experiment, row.number),
        closed_at=session.closed_at,
        status=SessionStatus(session.status),
        note=without_emails(session.feedback),
        episodes=views(session.episodes),
        cut_episodes=views(session.cut_episodes),
    )


def _filters(experiment: Experiment, query: api.RoundQuery) -> list[ColumnElement[bool]]:
    found, of_an_episode = [], []
    if query.task:
        found.append(Round.task == query.task)
    if query.condition:
        scenes = (
            scene_key(task["instruction"], scene)
            for task in experiment.tasks
            for scene in task.get("scenes", ())
            if {f"{name}={value}" for name, value in scene.items()}.issuperset(query.condition)
        )
        found.append(Round.scene.in_(list(scenes)))
    if query.policy:
        # A filter would otherwise say which label's score is whose.
        found.append(PAIR_RELEASED)
        versions = [each.version_id for each in experiment.entries if each.name == query.policy]
        of_an_episode.append(Episode.version_id.in_(versions))
    if query.outcome:
        of_an_episode.append(_OUTCOMES[query.outcome])
    if query.failure:
        of_an_episode.append(Episode.measures["failure"].as_string() == query.failure)
    if of_an_episode:
        standing = Episode.session_id == Session.id, Episode.cut_reason.is_(None)
        found.append(exists().where(*standing, *of_an_episode))
    return found


def _score(version_id: int) -> Any:
    episode = aliased(Episode)
    own = select(episode.progress).filter_by(version_id=version_id, cut_reason=None)
    return own.where(episode.session_id == Round.session_id).correlate(Round).scalar_subquery()
