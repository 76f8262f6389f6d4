"""Searching the sessions, and watching one."""

from datetime import datetime, timedelta

from flask import Blueprint, render_template

from robot_arena.web import api, links, visitor
from robot_arena.wire.api.boards import Filters
from robot_arena.wire.api.policies import Policy
from robot_arena.wire.api.reports import SceneLabel
from robot_arena.wire.api.sessions import (
    LABELS,
    Episode,
    SessionDetail,
    SessionQuery,
    SessionStatus,
    SessionSummary,
    Video,
)
from robot_arena.wire.client import segment

PER_PAGE = 20
_FILTERS = [name for name in SessionQuery.model_fields if name not in ("page", "per_page", "mine")]
_PUBLIC = (SessionStatus.COUNTED, SessionStatus.VOIDED, SessionStatus.REJECTED)

blueprint = Blueprint("sessions", __name__)


@blueprint.get("/sessions")
def search() -> tuple[str, int]:
    question = links.chosen(*_FILTERS)
    found, problem = None, None
    try:
        query = question | api_period(question)
        found = api.page(
            SessionSummary, "/sessions", page=links.page_number(), per_page=PER_PAGE, **query
        )
    except api.Refused as refusal:
        if not refusal.about_input:
            raise
        problem = refusal
    choices = [
        api.get(Filters, "/leaderboard/filters", platform=platform)
        for platform in visitor.arena().platforms
    ]
    every_status = [status for status in SessionStatus if status != SessionStatus.OPEN]
    page = render_template(
        "sessions/search.html",
        question=question,
        found=found,
        problem=problem,
        policies=[policy.name for policy in api.items(Policy, "/policies")],
        organizations=sorted({each.name for some in choices for each in some.organizations}),
        categories=sorted({each.name for some in choices for each in some.categories}),
        statuses=[*every_status, "any"] if visitor.has_role("operator") else _PUBLIC,
    )
    return page, problem.status if problem else 200


@blueprint.get("/sessions/<session_id>")
def session(session_id: str, problem: api.Refused | None = None) -> str:
    found = api.get(SessionDetail, f"/sessions/{segment(session_id)}")
    camera = links.chosen("camera").get("camera")
    sides = [("A", found.policy_a, found.progress_a), ("B", found.policy_b, found.progress_b)]
    if found.round:
        sides = [(each.label, each.policy, each.progress) for each in found.episodes]
    return render_template(
        "sessions/session.html",
        sides=sides,
        session=found,
        problem=problem,
        episodes={episode.label: episode for episode in found.episodes},
        others=[
            episode for episode in found.episodes if episode.label not in LABELS and not found.round
        ],
        cameras=sorted({video.camera for each in found.episodes for video in each.videos}),
        videos={episode.label: video_to_show(episode, camera) for episode in found.episodes},
        scene=api.get_if_any(SceneLabel, f"/sessions/{segment(session_id)}/label"),
    )


def video_to_show(episode: Episode, camera: str | None) -> Video | None:
    """The video of the camera asked for. By default one that plays, if possible the policy's."""
    if camera:
        return next((video for video in episode.videos if video.camera == camera), None)
    return min(
        episode.videos,
        key=lambda video: (video.state != "ready", video.camera != episode.camera),
        default=None,
    )


def api_period(question: dict[str, str]) -> dict[str, str]:
    """`since` and `until` for the API, whose period excludes its end. The site's includes it."""
    period = {name: question[name] for name in ("since", "until") if name in question}
    try:
        moments = {name: datetime.fromisoformat(text) for name, text in period.items()}
        if "until" in moments:
            whole_day = len(period["until"]) <= len("2025-04-20")
            moments["until"] += timedelta(days=1) if whole_day else timedelta.resolution
    except (ValueError, OverflowError):
        raise api.Refused(422, "a date must be like 2025-04-20") from None
    return {name: moment.isoformat() for name, moment in moments.items()}
