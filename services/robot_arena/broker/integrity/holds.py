"""Why a session with a verdict may have to wait for the operator, and the operator's answer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from sqlalchemy import exists, or_, select
from sqlalchemy.orm import aliased

from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.policies.pool import has_stake
from robot_arena.broker.sessions.counting import guard_counting, recount
from robot_arena.core.clock import now
from robot_arena.core.database.tables.experiments import Round
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.relay import Rollout
from robot_arena.core.database.tables.sessions import Episode, Hold, Session, Upload
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.kinds import SessionCounted
from robot_arena.core.events.outbox import announce
from robot_arena.core.settings import Settings
from robot_arena.wire.api.integrity import HoldDecision, HoldKind
from robot_arena.wire.api.sessions import SessionKind, SessionState, SessionStatus

STAKE = "This arena counts only organizations with no policy in the pool, and this one has one."


def doubts(
    db: Transaction, settings: Settings, session: Session, rollouts: Sequence[Rollout]
) -> Iterator[tuple[HoldKind, str]]:
    if session.state != SessionState.POLICY_FAILED:
        yield from _gaps(db, session, rollouts)
    if others := {rollout.label for rollout in rollouts if not rollout.prompt_matched}:
        yield HoldKind.OTHER_PROMPT, f"{_both(others)} got a prompt other than the stated task."
    if session.kind == SessionKind.LIVE:
        yield from _copies(db, session)
        if settings.conflict_rule == "strict" and has_stake(db, session.organization_id):
            yield HoldKind.STAKE, STAKE


def place_holds(session: Session, causes: Mapping[HoldKind, str]) -> None:
    placed = {hold.kind for hold in session.holds}
    session.holds.extend(
        Hold(kind=kind, detail=detail) for kind, detail in causes.items() if kind not in placed
    )


def hold_copies(db: Transaction, upload_id: int) -> None:
    """Hold the sessions that copy a video. This upload may be the copy or the original."""
    fingerprint = db.scalar(select(Media.fingerprint).filter_by(upload_id=upload_id))
    if fingerprint is None:
        return
    alike = select(Episode.session_id).join(Upload).join(Media).filter_by(fingerprint=fingerprint)
    if len(db.execute(alike.add_columns(Episode.label).distinct().limit(2)).all()) < 2:
        return
    guard_counting(db)
    flagged = exists().where(Hold.session_id == Session.id, Hold.kind == HoldKind.COPIED_VIDEO)
    sessions = db.scalars(
        select(Session)
        .where(Session.id.in_(alike), Session.kind == SessionKind.LIVE, ~flagged)
        .order_by(Session.id)
        .with_for_update(key_share=True)
    ).all()
    # The others are looked at when their verdict comes.
    judged = [row for row in sessions if row.preference and row.state != SessionState.INVALID]
    for session in judged:
        place_holds(session, dict(_copies(db, session)))
    recount(db, judged)


def held_session(db: Transaction, session_id: str, *, locked: bool) -> Session:
    wanted = select(Session).filter_by(public_id=session_id)
    session = db.scalar(wanted.with_for_update(key_share=True) if locked else wanted)
    if session is None or not session.holds:
        raise Refusal(404, "no such session has been held", field="session_id")
    return session


def decide_holds(db: Transaction, session_id: str, decision: HoldDecision) -> Session:
    """Accept or reject a held session, in place of any earlier decision."""
    guard_counting(db)
    session = held_session(db, session_id, locked=True)
    if decision.preference not in (None, session.preference):
        if session.preference and all(hold.kind != HoldKind.UNREADABLE for hold in session.holds):
            raise Refusal(409, "the evaluator's own preference stands", field="preference")
        session.preference = decision.preference
        if session.status == SessionStatus.COUNTED:
            # It may go on counting, and the boards and reports must then read it again.
            announce(db, SessionCounted(session.id))
    lacks_preference = session.preference is None and session.kind != SessionKind.ROUND
    if decision.decision == "accepted" and lacks_preference:
        raise Refusal(409, "the verdict states none, so give the one meant", field="preference")
    for hold in session.holds:
        hold.decision, hold.reason, hold.decided_at = decision.decision, decision.reason, now()
    recount(db, [session])
    return session


def missing_episodes(session: Session) -> list[str]:
    """The labels whose result has not arrived."""
    return [episode.label for episode in session.episodes if episode.reported_at is None]


def _gaps(
    db: Transaction, session: Session, rollouts: Sequence[Rollout]
) -> Iterator[tuple[HoldKind, str]]:
    if session.state != SessionState.COMPLETED:
        yield HoldKind.LATE, f"The verdict came when the session was already {session.state}."
    if missing := missing_episodes(session):
        yield HoldKind.INCOMPLETE, f"No episode came for {_both(missing)}."
    if session.preference is None and session.kind != SessionKind.ROUND:
        notes = str((session.verdict or {}).get("notes"))[:200]
        yield HoldKind.UNREADABLE, f"The notes state no single preference: {notes!r}."
    seen = {(each.label, each.attempt) for each in rollouts if _ran(each)}
    relayed = (episode for episode in session.episodes if episode.ticket)
    unseen = [each.label for each in relayed if (each.label, each.attempt) not in seen]
    # A backup that lacked a round also lacked the relay's records of it.
    if unseen and not ((place := db.get(Round, session.id)) and place.recovered_at):
        yield HoldKind.NO_ROLLOUT, f"The relay saw no rollout of {_both(unseen)}."


def _ran(rollout: Rollout) -> bool:
    """Whether the policy answered an observation, or failed on one."""
    return bool(rollout.inferences or (rollout.failed_at and rollout.observed))


def _copies(db: Transaction, session: Session) -> Iterator[tuple[HoldKind, str]]:
    own_episode, own_upload, own_media = aliased(Episode), aliased(Upload), aliased(Media)
    # A file that was sent under the wrong label, and then replaced, is no copy.
    under_another_label = (Episode.label != own_episode.label) & ~Upload.replaced
    original = db.scalar(
        select(Session.public_id)
        .select_from(own_episode)
        .join(own_upload, own_upload.episode_id == own_episode.id)
        .join(own_media, own_media.upload_id == own_upload.id)
        .join(Media, Media.fingerprint == own_media.fingerprint)
        .join(Upload, Upload.id == Media.upload_id)
        .join(Episode, Episode.id == Upload.episode_id)
        .join(Session, Session.id == Episode.session_id)
        .where(own_episode.session_id == session.id, ~own_upload.replaced)
        .where(Upload.id < own_upload.id, or_(Session.id != session.id, under_another_label))
        .limit(1)
    )
    if original == session.public_id:
        yield HoldKind.COPIED_VIDEO, "Two policies have the same video."
    elif original:
        yield HoldKind.COPIED_VIDEO, f"A video is a copy of one in session {original}."


def _both(labels: Iterable[str]) -> str:
    return " and ".join(sorted(labels))
