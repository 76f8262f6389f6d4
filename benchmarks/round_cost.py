"""The services' processor time for a rollout: late against early, and with 26 policies against 3.

python -m benchmarks.round_cost [--late 10000] [--timed 200]

It covers the assignment, the results, the verdict, the analysis and ingest, on PostgreSQL and in
one process. With one task every round ends a cycle. The policies are equal, so none is dropped.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import insert, select, text
from structlog.testing import capture_logs

from robot_arena.broker.experiments.tallies import mark_changed
from robot_arena.core.database.schema import migrate
from robot_arena.core.database.tables.experiments import Round
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.events.delivery import deliver_next
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.ingest.tasks import CONSUMER as INGEST
from robot_arena.ranking.tasks import CONSUMER as RANKING
from tests.experiments.lab import Lab
from tests.support.api import Api
from tests.support.servers import Postgres
from tests.support.videos import mp4


def new_lab(api: Api, name: str, policies: int, **design: Any) -> Lab:
    entries = [{"name": f"step-{number}"} for number in range(policies)]
    design |= {"tasks": [{"instruction": "stack"}], "budget": 100_000, "manual": True}
    return Lab(api, api.account(name), name=name, policies=entries, **design)


def play(lab: Lab, videos: bool = False) -> int:
    """Plays a round and returns its rollouts. Analyses that are put off stay so until due."""
    round_ = lab.ask()["round"]
    session = f"/sessions/{round_['session_id']}"
    for number, side in enumerate(round_["sides"]):
        lab.score(round_, side["label"], round_["number"] % 2, seconds=5.0)
        if videos:
            video = mp4(100 * round_["number"] + number, frames=40)
            lab.person.put(f"{session}/episodes/{side['label']}/files/video", data=video)
    lab.person.put(f"{session}/verdict", {})
    while deliver_next(lab.api.runtime, RANKING):
        pass
    return len(round_["sides"])


def copy_rounds(lab: Lab, rounds: int) -> None:
    """Repeats the lab's first round in the database, until it has this many."""
    with lab.api.runtime.database.write() as db:
        first = db.scalars(select(Round).order_by(Round.session_id.desc()).limit(1)).one()

        def like(row: Any, **values: Any) -> dict[str, Any]:
            names = (column.name for column in row.__table__.columns if column.name != "id")
            return {name: getattr(row, name) for name in names} | values

        numbers = range(2, rounds + 1)
        sessions = [like(first.session, public_id=f"copy-{number}") for number in numbers]
        added = insert(Session).returning(Session.id, sort_by_parameter_order=True)
        ids = db.scalars(added, sessions).all()
        places = zip(ids, numbers, strict=True)
        db.execute(insert(Round), [like(first, session_id=i, number=n, cycle=n) for i, n in places])
        episodes = first.session.episodes
        db.execute(insert(Episode), [like(each, session_id=i) for i in ids for each in episodes])
        mark_changed(db, first.experiment_id, rollouts_used=rounds * first.rollouts)
        db.execute(text("ANALYZE"))
    lab.settle()


def seconds(work: Callable[[], object]) -> float:
    """Of this process and its children, which are PostgreSQL and the decoder."""

    def spent() -> float:
        children = psutil.Process().children(recursive=True)
        return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in children)

    before = spent()
    work()
    return spent() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--late", type=int, default=10_000)
    parser.add_argument("--timed", type=int, default=200, help="Rounds.")
    asked = parser.parse_args()
    with Postgres() as postgres, tempfile.TemporaryDirectory() as home, capture_logs():
        migrate((runtime := Runtime.open(Settings(home=Path(home), **postgres.fresh()))).database)
        api = Api(runtime)
        play(old := new_lab(api, "old", 3))
        copy_rounds(old, asked.late)
        early, late = (
            seconds(lambda lab=lab: [play(lab) for _ in range(asked.timed)]) / asked.timed  # type: ignore[misc]
            for lab in (new_lab(api, "new", 3), old)
        )
        print(f"A round: {1000 * early:.0f} ms at first, {1000 * late:.0f} ms at {asked.late:,}")
        print(f"Ratio {late / early:.2f}")

        def ingest() -> None:
            while deliver_next(runtime, INGEST):
                pass

        costs = []
        for name, policies, rounds in (("warm", 2, 1), ("few", 3, 26), ("many", 26, 3)):
            lab = new_lab(api, name, policies, goal="estimate")
            rollouts = sum(play(lab, videos=True) for _ in range(rounds))
            costs.append(seconds(ingest) / rollouts)
        _, few, many = costs
        print(f"Ingest of a rollout: {1000 * few:.0f} ms with 3, {1000 * many:.0f} ms with 26")
        print(f"Ratio {many / few:.2f}")


if __name__ == "__main__":
    main()
