"""The time and size of each page that a lab uses: as usual, at ten times that, and at the limits.

python -m benchmarks.lab_pages

Times are the processor's, on SQLite. Each arena is one series of finished experiments.
"""

import argparse
import re
import statistics
import tempfile
import time
import uuid
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from sqlalchemy import insert, select
from werkzeug.test import Client

from robot_arena.broker.service import application
from robot_arena.core.clock import now
from robot_arena.core.database.schema import migrate
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.events.kinds import ExperimentChanged
from robot_arena.core.events.outbox import announce
from robot_arena.core.logs import configure_logs
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.ranking.tasks import CONSUMER as RANKING
from robot_arena.web.app import create_app
from robot_arena.wire.api.sessions import ALL_LABELS
from tests.support.api import Api
from tests.support.rows import drain


class Size(NamedTuple):
    policies: int
    tasks: int
    rounds: int
    experiments: int


SIZES = {
    "usual": Size(4, 3, 30, 5),
    "ten times": Size(4, 30, 300, 50),
    "26 by 1,000": Size(26, 1000, 1000, 5),
}
SCENES = [{"position": f"P{n}", "object": thing} for n in range(5) for thing in ("cup", "sponge")]
PAGES = {
    "experiments": "/experiments",
    "experiment": "/experiments/{id}",
    "experiment, unchanged": "/experiments/{id}",
    "a cell's rounds": "/experiments/{id}?condition=object%3Dcup&policy=step-1&outcome=failure",
    "round": "/sessions/{session}",
    "series": "/series/nightly",
    "report": "/experiments/{id}/report.html",
    "CSV": "/experiments/{id}/export",
}


class Arena:
    def __init__(self, home: Path, size: Size) -> None:
        self.runtime = Runtime.open(Settings(home=home, requests_per_minute=10**9))
        migrate(self.runtime.database)
        self.person = Api(self.runtime).account()
        for number in range(1, size.experiments):
            self._add(f"earlier-{number}", Size(2, 1, 10, 0))
        self.id, self.session = self._add("latest", size)
        drain(self.runtime, RANKING)
        self.http = Client(application(self.runtime, create_app))
        page = self.http.get(f"/experiments/{self.id}", buffered=True).text
        self.revision = re.findall(r'data-revision="(\w+)"', page)[0]

    def visit(self, label: str) -> tuple[float, int]:
        path = PAGES[label].format(id=self.id, session=self.session)
        headers = {"X-Revision": self.revision} if "unchanged" in label else {}
        started = time.process_time()
        reply = self.http.get(path, headers=headers, buffered=True)
        assert reply.status_code == (204 if headers else 200), (path, reply.status)
        return time.process_time() - started, len(reply.data)

    def _add(self, name: str, size: Size) -> tuple[str, str]:
        """Stores a finished experiment. Returns its id, and that of its last session."""
        request = {
            "name": name,
            "series": "nightly",
            "goal": "estimate",
            "manual": True,
            "published": True,
            "policies": [{"name": f"step-{n}", "step": 5000 * n} for n in range(size.policies)],
            "tasks": [{"instruction": _task(n), "scenes": SCENES} for n in range(size.tasks)],
            "budget": size.policies * size.rounds,
        }
        public_id, random = self.person.post("/experiments", request)["experiment_id"], Random(0)
        with self.runtime.database.write() as db:
            experiment = db.scalars(select(Experiment).filter_by(public_id=public_id)).one()
            for number in range(size.rounds):
                task, at = _task(number % size.tasks), now()
                session = Session(
                    public_id=str(uuid.uuid4()), kind="round", state="completed", status="scored",
                    evaluator_id=experiment.author_id, organization_id=experiment.organization_id,
                    instruction=task, closed_at=at,
                )  # fmt: skip
                place = Round(
                    session=session, experiment_id=experiment.id, number=number + 1, task=task,
                    cycle=number // size.tasks + 1, position=number % size.tasks + 1,
                    cycle_rounds=size.tasks, rollouts=size.policies, finished_at=at,
                    conditions=random.choice(SCENES),
                )  # fmt: skip
                db.add(place)
                db.flush()
                episodes = [
                    {"session_id": session.id, "label": label, "version_id": entry.version_id}
                    | {"reported_at": at, **_outcome(random)}
                    for label, entry in zip(ALL_LABELS, experiment.entries, strict=False)
                ]
                db.execute(insert(Episode), episodes)
            experiment.rollouts_used = experiment.rollouts_scored = experiment.budget
            experiment.last_round_at = now()
            experiment.revision = experiment.awaited_revision = experiment.revision + 1
            announce(db, ExperimentChanged(experiment.id))
            return public_id, session.public_id


def _task(number: int) -> str:
    return f"put the object in tray {number}"


def _outcome(random: Random) -> dict[str, Any]:
    done = random.random() < 0.6
    measures = {"seconds": random.uniform(5, 20), "rate": 30, "inference_median": 0.1, "waited": 1}
    failure = {} if done else {"failure": random.choice(["dropped it", "froze", "collided"])}
    return {"progress": float(done), "measures": measures | failure}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=7)
    visits = parser.parse_args().visits
    configure_logs("benchmark", "error")
    with tempfile.TemporaryDirectory() as folder:
        arenas = [Arena(Path(folder, str(n)), size) for n, size in enumerate(SIZES.values())]
        print(f"{'':24}" + "".join(f"{name:>22}" for name in SIZES) + "  ten times / usual")
        for label in PAGES:
            # In turns, so that a busy moment slows all alike.
            turns = [[arena.visit(label) for arena in arenas] for _ in range(visits)]
            times = [statistics.median(turn[n][0] for turn in turns) for n in range(len(arenas))]
            cells = (
                f"{1000 * seconds:9.0f} ms{size / 1000:7.0f} kB"
                for seconds, (_, size) in zip(times, turns[-1], strict=True)
            )
            print(f"{label:24}{''.join(cells)}{times[1] / times[0]:8.2f}", flush=True)


if __name__ == "__main__":
    main()
