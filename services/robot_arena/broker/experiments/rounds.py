"""Giving a station its next round, or the one that it left unfinished."""

from datetime import timedelta
from random import SystemRandom
from typing import Any

from sqlalchemy import case, select

from robot_arena.broker.experiments.opening import PLACE, add_round
from robot_arena.broker.experiments.provenance import note_setup
from robot_arena.broker.experiments.queries import standing_of
from robot_arena.broker.experiments.recovery import voucher_for
from robot_arena.broker.experiments.servers import check_station, servers_of, why_paused
from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.sessions.assignment import new_ticket_url
from robot_arena.broker.sessions.counting import guard_counting, recount
from robot_arena.broker.sessions.lifecycle import close_session, idle_for, score_failures
from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Experiment, ExperimentEntry, Round
from robot_arena.core.database.tables.people import Credential
from robot_arena.core.database.tables.sessions import IS_OPEN, Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.experiments import STANDING, UNFINISHED, design_of, seed_of
from robot_arena.core.settings import Settings
from robot_arena.stats.comparing import design, schedule
from robot_arena.wire.api import rounds as api
from robot_arena.wire.api.designs import DEFAULT_FAILURES, Task
from robot_arena.wire.api.experiments import ENDED, ExperimentState
from robot_arena.wire.api.sessions import SessionState, Side

# A result that is some rounds behind is still valid, and only costs a few rollouts.
ANALYSIS_WAIT = timedelta(seconds=5)

# A round's columns, and its players.
_Planned = tuple[dict[str, Any], list[ExperimentEntry]]

_random = SystemRandom()


def next_round(
    db: Transaction,
    settings: Settings,
    who: Caller,
    experiment: Experiment,
    request: api.RoundRequest,
    relay_url: str,
) -> api.NextRound:
    """Asking again never draws again: an unfinished round comes back with the same labels."""
    lock(db, f"experiment {experiment.id}")
    guard_counting(db)
    db.expire_all()
    reply = api.NextRound(**dict(standing_of(experiment)))
    if reply.state in ENDED or experiment.stopped_at:
        return reply
    _leave_other_experiments(db, settings, who, experiment, request)
    unfinished, resumed = _unfinished(db, settings, who, experiment, request)
    planned = _as_planned(experiment, unfinished) if unfinished else _plan(db, experiment)
    if planned is None:
        return reply.model_copy(update={"state": ExperimentState.WAITING})
    place, entries = planned
    if unfinished and resumed:
        # Or another station would take the round over after a long pause.
        unfinished.session.active_at = now()
        score_failures(db, unfinished.session)
        done = {each.version_id for each in unfinished.session.episodes if each.reported_at}
        entries = [entry for entry in entries if entry.version_id not in done]

    servers = [] if experiment.manual else servers_of(db, entries)
    reply.notice = why_paused(servers)
    reply.state = ExperimentState.PAUSED if reply.notice else ExperimentState.RUNNING
    if not reply.notice:
        if servers:
            check_station(db, who, experiment, servers, request)
        if unfinished and not resumed:
            close_session(db, settings, unfinished.session, SessionState.EXPIRED)
            unfinished.replayed_at = now()
            experiment.rollouts_used = Experiment.rollouts_used - unfinished.rollouts
            db.flush()
        if not (unfinished and resumed):
            shuffled = _random.sample(entries, len(entries))
            unfinished = add_round(db, who, experiment, place, shuffled)
        unfinished.station_id, unfinished.job = request.station_id, request.job
        note_setup(db, unfinished, request)
        # The analysis may be some rounds behind.
        reply.rollouts = experiment.rollouts_scored
        reply.round = _assignment(db, experiment, unfinished, relay_url)
    # Last, since everyone locks sessions before experiments.
    db.flush()
    experiment.active_at, experiment.paused_for = now(), reply.notice and "server"
    return reply


def _leave_other_experiments(
    db: Transaction,
    settings: Settings,
    who: Caller,
    experiment: Experiment,
    request: api.RoundRequest,
) -> None:
    """A station runs one experiment at a time, and an account's stations all run the same one."""
    others = (
        select(Round, Session, Experiment, idle_for(settings.session_idle_seconds))
        .join_from(Session, Round)
        .join(Experiment)
        .where(IS_OPEN, Session.evaluator_id == who.id, Round.experiment_id != experiment.id)
    )
    for place, session, other, idle in db.execute(
        others.with_for_update(key_share=True, of=Session)
    ):
        paused = other.paused_for == "station" and other.active_at >= session.active_at
        if request.station_id and place.station_id == request.station_id:
            close_session(db, settings, session, SessionState.RESTARTED)
        elif not (idle or paused or other.stopped_at):
            raise Refusal(
                409,
                f"this account is in a round of the experiment {other.name!r}; finish or pause "
                "that one, or use another account",
                code="account_busy",
            )


def _unfinished(
    db: Transaction,
    settings: Settings,
    who: Caller,
    experiment: Experiment,
    request: api.RoundRequest,
) -> tuple[Round | None, bool]:
    """The caller's own unfinished round, or else one that another station has left.

    With it, whether the caller goes on with it. If not, it is played anew.
    """
    own = (
        (Session.evaluator_id == who.id)
        & Round.station_id.is_not_distinct_from(request.station_id)
        & ((Round.job == request.job) | (Round.job > request.jobs))
    )
    rounds = (
        select(Round, own)
        .join(Session)
        .where(Round.experiment_id == experiment.id, UNFINISHED)
        .where(own | idle_for(settings.session_idle_seconds))
        .order_by(case((own & (Round.job == request.job), 0), (own, 1), else_=2), Round.number)
    )
    found = db.execute(rounds.limit(1).with_for_update(key_share=True, of=Session)).first()
    if found is None:
        return None, False
    place, is_own = found
    # The relay refuses a session whose evaluator has had a code or token replaced since it began.
    replaced = select(Credential.id).filter_by(account_id=who.id).limit(1)
    replaced = replaced.where(Credential.revoked_at >= place.session.created_at)
    return place, is_own and not db.scalar(replaced)


def _as_planned(experiment: Experiment, stored: Round) -> _Planned:
    played = {episode.version_id for episode in stored.session.episodes}
    entries = [entry for entry in experiment.entries if entry.version_id in played]
    return {name: getattr(stored, name) for name in PLACE}, entries


def _plan(db: Transaction, experiment: Experiment) -> _Planned | None:
    """The round after the last, or None if the station should ask again soon."""
    own = Round.experiment_id == experiment.id, STANDING
    latest = db.scalar(select(Round).where(*own).order_by(Round.number.desc()).limit(1))
    analysis, last = experiment.analysis, None
    if analysis and analysis.answer:
        return None
    if latest:
        # Who plays changes only at the end of a cycle, and not before its last round is in.
        may_change = latest.position == latest.cycle_rounds and latest.finished_at
        behind = (analysis.revision if analysis else 0) < experiment.awaited_revision
        if may_change and behind and now() < experiment.changed_at + ANALYSIS_WAIT:
            return None
        place, entries = _as_planned(experiment, latest)
        del place["number"]
        last = design.Round(policies=tuple(entry.name for entry in entries), **place)
    playing = analysis.playing if analysis else experiment.policies
    new = schedule.next_round(design_of(experiment), last, experiment.rollouts_used, playing)
    if new is None:
        return None
    place = {name: getattr(new, name) for name in PLACE[1:]}
    place |= {"number": latest.number + 1 if latest else 1, "conditions": dict(new.conditions)}
    return place, [entry for entry in experiment.entries if entry.name in new.policies]


def _assignment(
    db: Transaction, experiment: Experiment, place: Round, relay_url: str
) -> api.RoundAssignment:
    """Opens the round's session. Only digests of tickets are kept, so the labels get new ones."""
    session = place.session
    if session.state != SessionState.OPEN:
        session.state, session.closed_at = SessionState.OPEN, None
        recount(db, [session])
    entries = {entry.version_id: entry for entry in experiment.entries}
    sides, latency = [], {}
    for episode in session.episodes:
        entry, side = entries[episode.version_id], Side(label=episode.label, url="")
        if charged := entry.details.get("latency"):
            latency[episode.label] = charged
        if experiment.manual:
            side.policy = entry.name
        else:
            episode.ticket, side.url = new_ticket_url(relay_url, session.public_id, episode.label)
        sides.append(side)
    task = next(each for each in experiment.tasks if each["instruction"] == place.task)
    return api.RoundAssignment(
        session_id=session.public_id,
        sides=sides,
        number=place.number,
        task=Task(instruction=session.instruction, stages=task["stages"]),
        conditions=place.conditions,
        failures=experiment.failures or list(DEFAULT_FAILURES),
        max_seconds=experiment.max_seconds,
        latency=latency,
        voucher=voucher_for(experiment, place),
        seed=seed_of(experiment, place.number),
        scored=[each.label for each in session.episodes if each.reported_at],
        attempts={each.label: each.attempt for each in session.episodes},
    )
