"""A session from its first episode to its end. Both sets of routes come here."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, bindparam, exists, select

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.integrity.holds import doubts, missing_episodes, place_holds
from robot_arena.broker.platforms.stations import check_camera
from robot_arena.broker.sessions.counting import guard_counting, recount
from robot_arena.core.clock import now
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.relay import Rollout
from robot_arena.core.database.tables.sessions import IS_OPEN, Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.wire.api.policies import PolicyStatus
from robot_arena.wire.api.sessions import (
    DROPPED,
    MAX_ATTEMPTS,
    EpisodeResult,
    Receipt,
    Rerun,
    SessionKind,
    SessionState,
    SessionStatus,
    Verdict,
)

# A round outlasts a lunch break, since nobody gains by waiting: its labels stay the same.
ROUND_IDLE_SECONDS = 24 * 3600


# Built once: building a statement costs more than running it.
_OWN = select(Session).where(
    Session.public_id == bindparam("session"),
    Session.evaluator_id == bindparam("evaluator"),
    Session.kind != SessionKind.IMPORTED,
)
_OWN_LOCKED = _OWN.with_for_update(key_share=True)
_ROLLOUTS = select(Rollout).filter_by(session_id=bindparam("session")).order_by(Rollout.failed_at)


def own_session(db: Transaction, who: Caller, session_id: str, *, locked: bool = True) -> Session:
    if locked:
        guard_counting(db)
    wanted = _OWN_LOCKED if locked else _OWN
    if session := db.scalar(wanted, {"session": session_id, "evaluator": who.id}):
        return session
    raise Refusal(404, "you have no such session", field="session_id")


def check_takes_episodes(session: Session) -> None:
    """Refuse once the verdict is in. Until then a closed session still takes its results."""
    if session.verdict is not None:
        raise Refusal(409, "the session already has its verdict", field="session_id")


def labelled_episode(session: Session, label: str) -> Episode:
    try:
        return session.episode(label)
    except KeyError:
        labels = " or ".join(episode.label for episode in session.episodes)
        raise Refusal(422, f"must be {labels}", field="label", code="invalid") from None


def record_episode(db: Transaction, session: Session, label: str, result: EpisodeResult) -> Episode:
    episode = labelled_episode(session, label)
    check_takes_episodes(session)
    check_camera(session, result.camera)
    if session.state != SessionState.POLICY_FAILED:
        episode.progress = result.progress
    elif result.progress != episode.progress:
        episode.overruled_progress = result.progress
    episode.success, episode.camera = result.success, result.camera
    episode.measures = result.measured()
    if label == session.failed_label and episode.progress == 0:
        _score_zero(episode)
    episode.reported_at = session.active_at = now()
    db.flush()
    return episode


def run_again(db: Transaction, session: Session, label: str, rerun: Rerun) -> None:
    """Keep a spoiled or cut attempt, and open the next under the same label and ticket."""
    cut = labelled_episode(session, label)
    if rerun.attempt < cut.attempt:
        return
    if rerun.attempt > cut.attempt:
        raise Refusal(409, f"episode {label} is at attempt {cut.attempt}", field="attempt")
    # An unfinished round is opened again, and its next result would replace this one unrecorded.
    comes_back = session.kind == SessionKind.ROUND and session.verdict is None
    if session.state != SessionState.OPEN and not comes_back:
        raise Refusal(409, f"the session is {session.state}", field="session_id")
    if cut.attempt >= MAX_ATTEMPTS and session.kind != SessionKind.ROUND:
        raise Refusal(409, f"an episode can be run {MAX_ATTEMPTS} times", field="attempt")
    if label in failed_labels(db, session):
        raise Refusal(409, f"policy {label} failed, and that is its result", field="label")
    cut.cut_reason, session.active_at = rerun.reason, now()
    kept = {name: getattr(cut, name) for name in ("session_id", "label", "version_id", "ticket")}
    db.add(Episode(attempt=cut.attempt + 1, **kept))
    db.flush()
    db.expire(session, ["episodes", "cut_episodes"])


def record_verdict(
    db: Transaction,
    settings: Settings,
    session: Session,
    verdict: Verdict,
    *,
    notes: str | None = None,
) -> None:
    """Store the verdict, close the session and decide whether it counts.

    `notes` are the official client's own words. That client never shows a refusal, so its verdict
    is held for review where another would be refused.
    """
    stated: dict[str, Any] = verdict.model_dump()
    if session.verdict and stated.items() <= session.verdict.items():
        return
    if session.verdict is not None:
        raise Refusal(409, "the session already has a different verdict", field="session_id")
    if session.kind == SessionKind.ROUND:
        _check_round_verdict(verdict)
    session.verdict = {**stated, "notes": notes}
    rollouts = _rollouts(db, session)
    _end_if_failed(db, settings, session, rollouts)
    if session.state == SessionState.POLICY_FAILED:
        return
    if verdict.valid and notes is None:
        _check_complete(session, verdict)
    # An unfinished round would be given out again, so its late result is as good as any.
    if session.state == SessionState.OPEN or session.kind == SessionKind.ROUND:
        session.state = SessionState.COMPLETED if verdict.valid else SessionState.INVALID
        session.closed_at = now()
    session.preference, session.feedback = verdict.preference, verdict.feedback
    if verdict.valid:
        causes = dict(doubts(db, settings, session, rollouts))
        if session.kind != SessionKind.TRIAL:
            place_holds(session, causes)
        elif not causes:
            _pass_trial(db, session)
    recount(db, [session])


def close_session(
    db: Transaction, settings: Settings, session: Session, state: SessionState
) -> None:
    """End an open session that has no verdict. A policy's failure comes before any other cause."""
    _end_if_failed(db, settings, session, _rollouts(db, session))
    if session.state == SessionState.OPEN:
        session.state, session.closed_at = state, now()
        recount(db, [session])


def end_failed_session(db: Transaction, settings: Settings, session_id: int) -> None:
    guard_counting(db)
    session = db.get_one(Session, session_id, with_for_update={"key_share": True})
    _end_if_failed(db, settings, session, _rollouts(db, session))


def idle_for(seconds: float) -> ColumnElement[bool]:
    """Whether neither the broker nor the relay has heard of a session for this long."""
    cutoff = now() - timedelta(seconds=seconds)
    relayed = exists().where(Rollout.session_id == Session.id, Rollout.active_at >= cutoff)
    return (Session.active_at < cutoff) & ~relayed


def expire_idle_sessions(runtime: Runtime) -> None:
    due = (Session.kind != SessionKind.ROUND) | idle_for(ROUND_IDLE_SECONDS)
    idle = select(Session).where(IS_OPEN, idle_for(runtime.settings.session_idle_seconds), due)
    with runtime.database.read() as db:
        ids = db.scalars(idle.with_only_columns(Session.id)).all()
    for session_id in ids:
        with runtime.database.write() as db:
            guard_counting(db)
            still = idle.where(Session.id == session_id).with_for_update(key_share=True)
            if session := db.scalar(still):
                close_session(db, runtime.settings, session, SessionState.EXPIRED)


def failed_labels(db: Transaction, session: Session) -> set[str]:
    """The labels whose policy failed after it had seen the scene."""
    return {rollout.label for rollout in _forfeits(_rollouts(db, session))}


def score_failures(db: Transaction, session: Session) -> None:
    """Gives 0 to each policy of a round that failed. The others still play the scene."""
    for label in failed_labels(db, session):
        _score_zero(episode := session.episode(label))
        episode.reported_at = episode.reported_at or now()


def receipt_for(db: Transaction, session: Session) -> Receipt:
    holds = [] if session.state == SessionState.OPEN else session.holds
    notice = " ".join(hold.detail for hold in holds if hold.decision is None)
    if notice:
        notice = f"Kept for the operator to review. {notice}"
    elif session.failed_label:
        notice = f"Policy {session.failed_label} failed. This is not held against you."
    return Receipt(
        session_id=session.public_id,
        state=SessionState(session.state),
        status=SessionStatus(session.status),
        episodes=[episode.label for episode in session.episodes if episode.reported_at],
        failed=sorted(failed_labels(db, session)),
        notice=notice or None,
    )


def _rollouts(db: Transaction, session: Session) -> Sequence[Rollout]:
    return db.scalars(_ROLLOUTS, {"session": session.id}).all()


def _forfeits(rollouts: Sequence[Rollout]) -> list[Rollout]:
    """The rollouts whose policy failed after it had seen the scene."""
    return [rollout for rollout in rollouts if rollout.failed_at and rollout.observed]


def _score_zero(episode: Episode) -> None:
    if episode.progress:
        episode.overruled_progress = episode.progress
    episode.progress, episode.measures = 0.0, episode.measures | {"ended": "crashed"}


def _check_round_verdict(verdict: Verdict) -> None:
    if verdict.preference:
        raise Refusal(422, "a round has none", field="preference", code="invalid")
    if not verdict.valid:
        message = "a round cannot be dropped; run the spoiled rollout again"
        raise Refusal(422, message, field="valid", code="invalid")


def _check_complete(session: Session, verdict: Verdict) -> None:
    if verdict.preference is None and session.kind != SessionKind.ROUND:
        raise Refusal(422, "a valid session needs one", field="preference", code="invalid")
    if missing := missing_episodes(session):
        raise Refusal(409, f"send {' and '.join(missing)} before the verdict", field="episodes")
    unscored = [episode.label for episode in session.episodes if episode.progress is None]
    if unscored and session.kind == SessionKind.ROUND:
        raise Refusal(409, f"score {' and '.join(unscored)} before the verdict", field="episodes")


def _end_if_failed(
    db: Transaction, settings: Settings, session: Session, rollouts: Sequence[Rollout]
) -> None:
    if session.kind == SessionKind.ROUND:
        if session.state != SessionState.COMPLETED:
            score_failures(db, session)
        return
    failed = next((rollout for rollout in rollouts if rollout.failed_at), None)
    if failed is None:
        return
    # The relay learns of a stall only at its time limit, by when the evaluator may have given up.
    dropped = session.state in DROPPED and not session.holds
    if session.state != SessionState.OPEN and not (dropped and failed.observed):
        return
    session.state, session.closed_at = SessionState.POLICY_FAILED, session.closed_at or now()
    session.failed_label = failed.label
    if failed.observed:
        # Otherwise a policy could crash whenever it is losing.
        session.preference = "B" if failed.label == "A" else "A"
        _score_zero(session.episode(failed.label))
        if session.kind == SessionKind.LIVE:
            place_holds(session, dict(doubts(db, settings, session, rollouts)))
    recount(db, [session])


def _pass_trial(db: Transaction, session: Session) -> None:
    policy = db.get_one(Policy, session.first_policy_id, with_for_update={"key_share": True})
    tried = {episode.version_id for episode in session.episodes}
    if policy.status == PolicyStatus.CHECKED and policy.version.id in tried:
        policy.status = PolicyStatus.TRIALLED
