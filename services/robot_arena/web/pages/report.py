"""An experiment as one HTML file, which needs no arena and no network."""

import base64
import hashlib
from pathlib import Path

from flask import Blueprint, Response, current_app, g, render_template
from markupsafe import Markup

from robot_arena.core.clock import now
from robot_arena.web import api, links
from robot_arena.web.pages.experiments import experiment_path
from robot_arena.web.pages.sessions import video_to_show
from robot_arena.wire.api.experiments import Experiment
from robot_arena.wire.api.rounds import Round
from robot_arena.wire.api.sessions import SessionStatus

# Most mail servers take 25 MB, and an attachment grows by a third.
DEFAULT_MEGABYTES, MOST_MEGABYTES = 18, 200
MOST_ROUNDS, VIDEOS_A_ROUND = 8, 6
# Enough for the markup that a video takes in place of its absence.
_VIDEO_MARKUP = 1000

blueprint = Blueprint("report", __name__)


@blueprint.get("/experiments/<experiment_id>/report.html")
def download(experiment_id: str) -> Response:
    megabytes = links.whole_number("megabytes") or DEFAULT_MEGABYTES
    if megabytes > MOST_MEGABYTES:
        raise api.Refused(422, f"a report can take at most {MOST_MEGABYTES} MB")
    found = api.get(Experiment, path := experiment_path(experiment_id))
    rounds = _telling_rounds(found, path)
    room = megabytes * 10**6 - len(_render(found, rounds, {}, megabytes))
    if room < 0:
        raise api.Refused(422, f"its tables alone take over {megabytes} MB; allow a larger file")
    reply = Response(_render(found, rounds, _videos(rounds, room), megabytes), mimetype="text/html")
    reply.headers.set("Content-Disposition", "attachment", filename=f"{found.experiment_id}.html")
    return reply


def _telling_rounds(experiment: Experiment, path: str) -> list[Round]:
    """The rounds in which the two leaders differed most, with the foremost policies' episodes."""
    standings = (experiment.result or {}).get("policies", ())
    foremost = {line["policy"] for line in standings[:VIDEOS_A_ROUND]}
    page = api.page(Round, f"{path}/rounds", order="difference", per_page=MOST_ROUNDS)
    rounds = [each for each in page.items if each.status == SessionStatus.SCORED]
    for each in rounds:
        each.episodes = [episode for episode in each.episodes if episode.policy in foremost]
        each.cut_episodes = []
    return [each for each in rounds if each.episodes]


def _videos(rounds: list[Round], room: int) -> dict[str, str]:
    """The videos and first frames that fit in `room` bytes, as data URLs by their addresses."""
    embedded = {}
    shown = (video_to_show(episode, None) for each in rounds for episode in each.episodes)
    # One that was taken down has no address.
    for url in (url for video in shown if video for url in (video.url, video.frame_url) if url):
        with api.call("GET", links.passed_through(url)) as reply:
            size = (reply.content_length or 0) * 4 // 3 + _VIDEO_MARKUP
            if size <= room:
                room -= size
                embedded[url] = f"data:{reply.mimetype};base64,{_base64(reply.get_data())}"
    return embedded


def _render(found: Experiment, rounds: list[Round], videos: dict[str, str], size: int) -> bytes:
    static = Path(current_app.static_folder or "")
    script = (static / "player.js").read_text("utf-8")
    # The macros that it shares with the page leave out links and forms while this is set.
    g.embedded_videos = videos
    return render_template(
        "experiments/report.html",
        experiment=found,
        rounds=rounds,
        megabytes=size,
        written_at=now(),
        style=Markup("".join((static / name).read_text("utf-8") for name in links.STYLES)),
        script=Markup(script),
        script_digest=_base64(hashlib.sha256(script.encode()).digest()),
    ).encode()


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
