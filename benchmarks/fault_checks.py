"""What must be true after a fault run. Each check yields what is wrong."""

import io
import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
from sqlalchemy import func, select

from benchmarks.fault_load import Acknowledged
from robot_arena.core.credits.checks import ledger_faults
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.runtime import Runtime
from tests.support.services import Services


def counted_once(arena: Services, results: Sequence[Acknowledged]) -> Iterator[str]:
    columns = ("session_id", "preference", "progress_a", "progress_b")
    exported = json.loads(arena.run("export", "--format", "json"))
    found = Counter(tuple(row[name] for name in columns) for row in exported)
    wanted = Counter((row.session_id, row.preference, *row.progress) for row in results)
    yield from (f"acknowledged but not counted: {row}" for row in wanted - found)
    yield from (f"counted too often: {row}" for row in found - wanted)
    played = sum(policy["comparisons"] for policy in arena.client.items("/policies"))
    if played != 2 * len(results):
        yield f"the policies' counts add up to {played}"


def videos_play(arena: Services, results: Sequence[Acknowledged]) -> Iterator[str]:
    api = arena.client
    for result in results:
        episodes = api.get(f"/sessions/{result.session_id}")["episodes"]
        for episode, sent in zip(episodes, result.videos, strict=True):
            (video,) = episode["videos"]
            path = f"/media/{video['id']}"
            if video["state"] != "ready":
                yield f"video {video['id']} is {video['state']}: {video['error']}"
            elif _frames(api.send("GET", f"{path}/video").content) != _frames(sent):
                yield f"video {video['id']} does not play to its end"
            elif api.send("GET", f"{path}/original").content != sent:
                yield f"video {video['id']} is not what was sent"


def ledger_balances(
    arena: Services, runtime: Runtime, results: Sequence[Acknowledged], owner: str
) -> Iterator[str]:
    with runtime.database.read(steady=True) as db:
        yield from ledger_faults(db)
        charged = db.scalar(select(func.count(Session.payer_id)).filter_by(status="counted"))
    wanted = {(email, "reward"): n for email, n in Counter(row.email for row in results).items()}
    for (email, kind), count in (wanted | {(owner, "charge"): charged}).items():
        entries = arena.client.items(f"/accounts/{email}/credits/entries")
        if (found := sum(abs(row["amount"]) for row in entries if row["kind"] == kind)) != count:
            yield f"{email} has {found} of {kind}, not {count}"


def board_is_the_exports(arena: Services) -> Iterator[str]:
    table = Path(arena.settings["home"], "export.csv")
    table.write_text(arena.run("export", "--format", "csv"))
    board = arena.client.get("/leaderboard")
    options = shlex.split(board["command"])[3:]
    offline = json.loads(arena.run("rank", table, *options, "--format", "json"))
    if (board["comparisons"], board["policies"]) != (offline["comparisons"], offline["policies"]):
        yield f"the board is {board['policies']}, and the export ranks as {offline['policies']}"


def _frames(video: bytes) -> int:
    with av.open(io.BytesIO(video), "r") as container:
        return sum(1 for _ in container.decode(video=0))
