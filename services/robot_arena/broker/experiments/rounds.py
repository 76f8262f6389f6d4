"""Giving a station its next round, or the one that it left unfinished."""

from datetime import timedelta
from random import Random

from sqlalchemy import ColumnElement, case, func, select

from robot_arena.broker.experiments.queries import is_current, standing_of
from robot_arena.broker.experiments.servers import check_station, why_paused
from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.platforms.registry import runnable_platform
from robot_arena.broker.platforms.stations import offered
from robot_arena.broker.sessions.assignment import create_session, new_ticket_url
from robot_arena.broker.sessions.counting import guard_counting, recount
from robot_arena.broker.sessions.lifecycle import (
    close_session,
    idle_for,
    own_session,
    score_failures,
)
from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Experiment, ExperimentEntry, Round
from robot_arena.core.database.tables.people import Credential
from robot_arena.core.database.tables.sessions import IS_OPEN, Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.experiments import FINISHED, LEFT_OUT, STANDING, design_of
from robot_arena.core.settings import Settings
from robot_arena.wire.api import experiments as api
from robot_arena.wire.api.experiments import ExperimentState
from robot_arena.wire.api.people import Station
from robot_arena.wire.api.sessions import SessionKind, SessionState, SessionStatus, Side

# A result that is some rounds behind is still valid, and only costs a few rollouts.
ANALYSIS_WAIT = timedelta(seconds=5)


def next_round(
    db: Transaction,
    settings: Settings,
    who: Caller,
    experiment: Experiment,
    request: api.RoundRequest,
    relay_url: str,
) -> api.NextRound:
    """Asking again never draws again: an unfinished round comes back with the same labels."""
    if who.organization_id != experiment.organization_id:
        raise Refusal(403, "only its own organization runs an experiment")
    lock(db, f"experiment {experiment.id}")
    guard_counting(db)
    db.expire_all()
    reply = api.NextRound(**dict(standing_of(experiment)))
    if reply.state in api.ENDED or experiment.stopped_at:
        return reply
    unfinished = _unfinished(db, settings, who, experiment)
    resumed = unfinished is not None and _is_resumed(db, settings, who, unfinished, request)
    planned = _as_planned(experiment, unfinished) if unfinished else _plan(db, experiment)
    if planned is None:
        return reply.model_copy(update={"state": ExperimentState.WAITING})
    place, task, entries = planned
    if unfinished and resumed:
        # Or another station would take the round over after a long pause.
        unfinished.session.active_at = now()
        score_failures(db, unfinished.session)
        done = {each.version_id for each in unfinished.session.episodes if each.reported_at}
        entries = [entry for entry in entries if entry.version_id not in done]

    reply.notice = why_paused(db, experiment, entries)
    reply.state = ExperimentState.PAUSED if reply.notice else ExperimentState.RUNNING
    if not reply.notice:
        platform = runnable_platform(db, experiment.platform)
        station = request.station or who.station or Station()
        check_station(
            db, entries, offered(platform, station, request.cameras, history=request.history)
        )
        _close_other_session(db, settings, who, unfinished)
        if unfinished and resumed:
            session, sides = unfinished.session, _reopen(db, unfinished.session, relay_url)
        else:
            if unfinished:
                close_session(db, settings, unfinished.session, SessionState.EXPIRED)
                unfinished.replayed_at = now()
            session, sides = _open(db, settings, who, experiment, planned, relay_url)
            db.flush()
            db.get_one(Round, session.id).station_id = request.station_id
        # The analysis may be a round behind.
        reply.rollouts = _rollouts(db, experiment, Session.status == SessionStatus.SCORED)
        reply.round = api.RoundAssignment(
            session_id=session.public_id,
            sides=sides,
            number=place["number"],
            task=next(each for each in experiment.tasks if each["instruction"] == task),
            seed=Random(f"{experiment.seed} {place['number']}").getrandbits(31),
            scored=[each.label for each in session.episodes if each.reported_at],
            attempts={each.label: each.attempt for each in session.episodes},
        )
    # Last, since everyone locks sessions before experiments.
    db.flush()
    experiment.active_at = now()
    return reply


# A round's columns, its task and its players.
_Planned = tuple[dict[str, int], str, list[ExperimentEntry]]
_PLACE = ("number", "cycle", "position", "cycle_rounds")


def _unfinished(
    db: Transaction, settings: Settings, who: Caller, experiment: Experiment
) -> Round | None:
    """The caller's own unfinished round, or else one that another station has left."""
    own = Session.evaluator_id == who.id
    rounds = (
        select(Round)
        .filter_by(experiment_id=experiment.id)
        .join(Session)
        .where(STANDING, Session.status.not_in(FINISHED))
        .where(own | idle_for(settings.session_idle_seconds))
        .order_by(case((own, 0), else_=1), Round.number)
    )
    return db.scalar(rounds.limit(1).with_for_update(key_share=True, of=Session))


def _is_resumed(
    db: Transaction, settings: Settings, who: Caller, stored: Round, request: api.RoundRequest
) -> bool:
    """Whether the caller goes on with an unfinished round. If not, it is played anew."""
    session = stored.session
    if session.evaluator_id != who.id:
        return False
    if stored.station_id != request.station_id:
        idle = select(Session.id).filter_by(id=session.id)
        if db.scalar(idle.where(idle_for(settings.session_idle_seconds))):
            return False
        message = "this account is in a round at another station; give each station its own account"
        raise Refusal(409, message, field="station_id")
    # The relay refuses a session whose evaluator has had a code or token replaced since it began.
    replaced = select(Credential.id).filter_by(account_id=who.id)
    return not db.scalar(replaced.where(Credential.revoked_at >= session.created_at).limit(1))


def _rollouts(db: Transaction, experiment: Experiment, which: ColumnElement[bool]) -> int:
    rollouts = select(func.sum(Round.rollouts)).join(Session).where(STANDING, which)
    return int(db.scalar(rollouts.where(Round.experiment_id == experiment.id)) or 0)


def _as_planned(experiment: Experiment, stored: Round) -> _Planned:
    played = {episode.version_id for episode in stored.session.episodes}
    entries = [entry for entry in experiment.entries if entry.version_id in played]
    return {name: getattr(stored, name) for name in _PLACE}, stored.session.instruction, entries


def _plan(db: Transaction, experiment: Experiment) -> _Planned | None:
    """The round after the last, or None if the station should ask again soon."""
    from robot_arena.stats.comparing import schedule

    own = Round.experiment_id == experiment.id, STANDING
    latest = db.scalar(select(Round).where(*own).order_by(Round.number.desc()).limit(1))
    analysis, last = experiment.analysis, None
    if latest:
        place, task, entries = _as_planned(experiment, latest)
        del place["number"]
        names = tuple(entry.name for entry in entries)
        last = schedule.Round(task=task, policies=names, scores=None, void=False, **place)
    # Only at the end of a cycle can a policy be dropped.
    may_change = last and last.position == last.cycle_rounds and not is_current(experiment)
    if (may_change and now() < experiment.changed_at + ANALYSIS_WAIT) or (
        analysis and analysis.best
    ):
        return None
    used = _rollouts(db, experiment, Session.status.not_in(LEFT_OUT))
    playing = analysis.playing if analysis else experiment.policies
    if (new := schedule.next_round(design_of(experiment), last, used, playing)) is None:
        return None
    place = {name: getattr(new, name) for name in _PLACE[1:]}
    place["number"] = latest.number + 1 if latest else 1
    return place, new.task, [entry for entry in experiment.entries if entry.name in new.policies]


def _close_other_session(
    db: Transaction, settings: Settings, who: Caller, kept: Round | None
) -> None:
    """An account has one open session."""
    other = db.scalar(select(Session).filter_by(evaluator_id=who.id).where(IS_OPEN))
    if other and not (kept and kept.session_id == other.id):
        close_session(db, settings, own_session(db, who, other.public_id), SessionState.RESTARTED)
        db.flush()


def _reopen(db: Transaction, session: Session, relay_url: str) -> list[Side]:
    """Only digests of tickets are kept, so the labels get new ones."""
    if session.state != SessionState.OPEN:
        session.state, session.closed_at = SessionState.OPEN, None
        recount(db, [session])
    sides = []
    for episode in session.episodes:
        episode.ticket, url = new_ticket_url(relay_url, session.public_id, episode.label)
        sides.append(Side(label=episode.label, url=url))
    return sides


def _open(
    db: Transaction,
    settings: Settings,
    who: Caller,
    experiment: Experiment,
    planned: _Planned,
    relay_url: str,
) -> tuple[Session, list[Side]]:
    place, task, entries = planned
    versions = [entry.version_id for entry in entries]
    columns = {"kind": SessionKind.ROUND, "platform": experiment.platform, "instruction": task}
    assignment = create_session(db, settings, who, versions, relay_url, **columns)
    session = db.scalars(select(Session).filter_by(public_id=assignment.session_id)).one()
    db.add(Round(session=session, experiment_id=experiment.id, rollouts=len(entries), **place))
    return session, assignment.sides
