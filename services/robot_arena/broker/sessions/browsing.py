"""Finding and describing closed sessions."""

from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, exists, false, func, or_, select, true
from sqlalchemy.orm import selectinload

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import from_row
from robot_arena.broker.people.organizations import spelling_key
from robot_arena.broker.policies.names import find_version
from robot_arena.broker.sessions.corrections import corrections_of, described, obstacle
from robot_arena.broker.sessions.counting import covers, standing_voids
from robot_arena.broker.sessions.starts import start_differences
from robot_arena.broker.sessions.text_search import RARE, may_hold
from robot_arena.broker.sessions.visibility import (
    PUBLIC_STATUSES,
    named_to,
    searchable,
    visible_to,
    without_emails,
)
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.people import Spelling
from robot_arena.core.database.tables.reports import SceneLabel
from robot_arena.core.database.tables.sessions import SHOWN_UPLOAD, Episode, Session, Upload
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.settings import Settings
from robot_arena.wire.api import sessions as api
from robot_arena.wire.api.sessions import LABELS, SessionQuery
from robot_arena.wire.platforms import TRAJECTORY

_Rows = Select[*tuple[Any, ...]]


def search(db: Transaction, query: SessionQuery, who: Caller | None) -> _Rows:
    """Rows for `summary_of`, newest first."""
    if query.mine and who is None:
        raise Refusal(401, "sign in to see your own sessions", field="mine")
    if query.status not in PUBLIC_STATUSES and not (who and (query.mine or who.operator)):
        raise Refusal(403, "only operators see others' uncounted sessions", field="status")
    rows = _described(who).order_by(Session.closed_at.desc(), Session.id.desc())
    if query.status != "any":
        rows = rows.where(Session.status == query.status)
    if query.mine and who:
        rows = rows.where(Session.evaluator_id == who.id)
    if query.policy or query.opponent:
        rows = rows.where(named_to(who))
    return rows.where(*_filters(db, query, who))


def summary_of(
    session: Session, category: str | None, named: bool, as_typed: bool
) -> api.SessionSummary:
    # A round may have one episode.
    a, b = [*session.episodes, None][:2]
    assert a
    return from_row(
        api.SessionSummary,
        session,
        session_id=session.public_id,
        organization=session.organization.name,
        evaluator=session.evaluator.pseudonym,
        instruction=session.instruction if as_typed else without_emails(session.instruction),
        feedback=session.feedback if as_typed else without_emails(session.feedback),
        category=category,
        policy_a=a.version.title if named else None,
        policy_b=b.version.title if named and b else None,
        progress_a=a.progress,
        progress_b=b.progress if b else None,
    )


def detail_of(
    db: Transaction, settings: Settings, session_id: str, who: Caller | None
) -> api.SessionDetail:
    uploads = selectinload(Session.episodes).selectinload(Episode.uploads)
    wanted = _described(who).where(Session.public_id == session_id).options(uploads)
    if (row := db.execute(wanted).first()) is None:
        raise Refusal(404, "there is no such session", field="session_id")
    session, category, named, as_typed = row
    media = media_of(db, session)
    return api.SessionDetail(
        **dict(summary_of(session, category, named, as_typed)),
        episodes=[
            episode_view(episode, media, named)
            for episode in session.episodes
            if episode.reported_at
        ],
        cut_episodes=[episode_view(episode, media, named) for episode in session.cut_episodes],
        start_differences=start_differences(db, session),
        corrections=[
            described(each, as_typed)
            for each in corrections_of(db, session)
            # Those who see the text as typed are its evaluator and the operators.
            if as_typed or each.state == api.CorrectionState.APPLIED
        ],
        round=_place(db, session),
        voided_by=_voided_by(db, session),
        correctable=obstacle(settings, who, session) is None,
    )


def _place(db: Transaction, session: Session) -> api.RoundPlace | None:
    if session.kind != api.SessionKind.ROUND or not (place := db.get(Round, session.id)):
        return None
    whole = db.get_one(Experiment, place.experiment_id)
    return from_row(api.RoundPlace, place, experiment_id=whole.public_id, experiment=whole.name)


def _voided_by(db: Transaction, session: Session) -> Literal["operator", "member"] | None:
    if session.status != api.SessionStatus.VOIDED:
        return None
    authors = [void.author for void in standing_voids(db) if covers(void, session)]
    by_operator = any(each and each.operator for each in authors)
    return "operator" if by_operator or session.kind != api.SessionKind.ROUND else "member"


def media_of(db: Transaction, session: Session) -> dict[int, Media]:
    """What ingest made of the session's videos, by upload."""
    checked = select(Media).join(Upload).join(Episode).where(Episode.session_id == session.id)
    return {item.upload_id: item for item in db.scalars(checked)}


def earlier_picture(db: Transaction, session: Session, camera: str) -> str | None:
    """The key of the first frame of the organization's last other round of the same scene."""
    scene = select(Round.scene).filter_by(session_id=session.id).correlate(None)
    return db.scalar(
        select(Media.frame_key)
        .select_from(Round)
        .join(Session)
        .join(Episode)
        .join(Upload)
        .join(Media)
        .where(Round.scene == scene.scalar_subquery(), Round.session_id < session.id)
        .where(Session.organization_id == session.organization_id)
        .where(Session.platform == session.platform, Session.status == api.SessionStatus.SCORED)
        .where(SHOWN_UPLOAD, Upload.kind == camera, Media.frame_key.is_not(None))
        .order_by(Round.session_id.desc(), Episode.label)
        .limit(1)
    )


def visible_upload(
    db: Transaction, upload_id: int, who: Caller | None
) -> tuple[Upload, Media | None]:
    """An upload that the caller may fetch. A replaced one is evidence, for operators only."""
    wanted = select(Upload, Media).select_from(Upload).outerjoin(Media).join(Episode).join(Session)
    row = db.execute(wanted.where(Upload.id == upload_id, visible_to(who))).first()
    if row is None or (row[0].replaced and not (who and who.operator)):
        raise Refusal(404, "there is no such file")
    if row[0].taken_down_at:
        raise Refusal(404, "an operator has taken this file down", code="taken_down")
    return row[0], row[1]


def _described(who: Caller | None) -> _Rows:
    related = (Session.organization, Session.evaluator, Session.episodes)
    shown = named_to(who).label("named"), _as_typed(who).label("as_typed")
    return (
        select(Session, SceneLabel.category, *shown)
        .outerjoin(SceneLabel, SceneLabel.session_id == Session.id)
        .where(visible_to(who))
        # Apart from the search, so that joins cannot tempt the planner away from the index.
        .options(*map(selectinload, related))
    )


def _as_typed(who: Caller | None) -> ColumnElement[bool]:
    """Whether e-mail addresses in the instruction and feedback may be shown."""
    if who is None:
        return false()
    return true() if who.operator else Session.evaluator_id == who.id


def _filters(db: Transaction, query: SessionQuery, who: Caller | None) -> list[ColumnElement[bool]]:
    def holding(text: str, *columns: Any) -> ColumnElement[bool]:
        def holds(value: Any) -> ColumnElement[bool]:
            return func.lower(value).contains(text.lower(), autoescape=True)

        # The first condition is the one that an index serves.
        held = (holds(each) & (_as_typed(who) | holds(searchable(each))) for each in columns)
        return may_hold(db, text, *(column.key for column in columns)) & or_(*held)

    found = [_played(db, name) for name in (query.policy, query.opponent) if name]
    if query.text:
        found.append(holding(query.text, Session.instruction, Session.feedback))
    if query.instruction:
        found.append(holding(query.instruction, Session.instruction))
    if query.feedback:
        found.append(holding(query.feedback, Session.feedback))
    if query.organization:
        meant = select(Spelling.organization_id).filter_by(key=spelling_key(query.organization))
        found.append(Session.organization_id == meant.scalar_subquery())
    if query.category:
        found.append(SceneLabel.category == query.category)
    if query.platform:
        found.append(Session.platform == query.platform)
    if query.since:
        found.append(Session.closed_at >= query.since)
    if query.until:
        found.append(Session.closed_at < query.until)
    if query.policy and query.outcome in ("won", "lost"):
        preferred = Episode.label == Session.preference
        found.append(Session.preference.in_(LABELS))
        found.append(_played(db, query.policy, preferred if query.outcome == "won" else ~preferred))
    elif query.outcome:
        found.append(Session.preference == query.outcome)
    return found


def _played(db: Transaction, name: str, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Whether this version is one of the two that the session compares, or is in its round."""
    if (version := find_version(db, name)) is None:
        return false()
    took_part = Episode.label.in_(LABELS) | (Session.kind == api.SessionKind.ROUND)
    own = (Episode.version_id == version.id, Episode.session_id == Session.id, took_part)
    played = exists().where(*own, *conditions)
    if version.comparisons > RARE:
        return played
    # SQLite would otherwise try every session, from the newest on.
    return Session.id.in_(select(Episode.session_id).filter_by(version_id=version.id)) & played


def episode_view(episode: Episode, media: dict[int, Media], named: bool) -> api.Episode:
    current = {upload.kind: upload for upload in episode.uploads if not upload.replaced}
    trajectory, overruled = current.pop(TRAJECTORY, None), episode.overruled_progress
    if trajectory and trajectory.taken_down_at:
        trajectory = None
    return api.Episode(
        label=episode.label,
        policy=episode.version.title if named else None,
        version=episode.version.name if named else None,
        attempt=episode.attempt,
        cut_reason=episode.cut_reason and without_emails(episode.cut_reason),
        progress=episode.progress if overruled is None else overruled,
        success=episode.success,
        camera=episode.camera,
        videos=[_video(upload, media.get(upload.id)) for _, upload in sorted(current.items())],
        trajectory_url=f"/api/v1/media/{trajectory.id}/original" if trajectory else None,
        **{k: without_emails(v) if isinstance(v, str) else v for k, v in episode.measures.items()},
    )


def _video(upload: Upload, media: Media | None) -> api.Video:
    checked: api.VideoState = "pending" if media is None else "broken" if media.error else "ready"
    state: api.VideoState = "taken-down" if upload.taken_down_at else checked
    ready = state == "ready"
    return api.Video(
        id=upload.id,
        camera=upload.kind,
        state=state,
        error=media.error if media else None,
        url=f"/api/v1/media/{upload.id}/video" if ready else None,
        frame_url=f"/api/v1/media/{upload.id}/frame" if ready else None,
    )
