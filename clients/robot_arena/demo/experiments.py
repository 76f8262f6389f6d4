"""The demo's two experiments: one that is soon decided, and one that goes on slowly."""

import contextlib
import time
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from robot_arena.demo.cast import ENTRANTS, LABS
from robot_arena.demo.evaluators import SimulatedEvaluator
from robot_arena.demo.servers import policy_server
from robot_arena.demo.stations import station
from robot_arena.demo.tasks import draw_task
from robot_arena.evaluator.console import OpenSession, Status
from robot_arena.experiments.rounds import Rounds
from robot_arena.experiments.running import round_request
from robot_arena.wire.api.people import Credentials
from robot_arena.wire.client import ArenaClient

LAB = replace(LABS[0], cameras=("left",))


@dataclass(frozen=True)
class Plan:
    name: str
    # Each checkpoint's chance of doing a task without a slip. The first is the baseline.
    skills: dict[str, float]
    budget: int
    seconds_between_rounds: float


PLANS = (
    Plan("sim-checkpoints", {"old": 0.25, "step-10k": 0.05, "step-40k": 0.95}, 150, 0),
    Plan("sim-augmentation", {"plain": 0.6, "colour-jitter": 0.65}, 2000, 30),
)
_TASKS = {task.instruction: task for task in (draw_task(Random(seed)) for seed in range(3))}


class _RoundEvaluator(SimulatedEvaluator):
    pause, _asks_why = 0.0, True

    def between_rounds(self, status: Status) -> None:
        time.sleep(self.pause if status.rollouts >= 8 else 0)

    def begin(self, session: OpenSession) -> None:
        self.set_scene(_TASKS[session.view().instruction])

    def note(self) -> str:
        return self.remarks()


def run_experiment(plan: Plan, operator: ArenaClient, account: Credentials, folder: Path) -> None:
    """Plays it to its end. With the same folder and arena, it goes on where it stopped."""
    with contextlib.ExitStack() as stack:
        entries = []
        for name, skill in plan.skills.items():
            entrant = replace(ENTRANTS[0], name=name, skill=skill, talents={})
            url = stack.enter_context(policy_server(entrant, fingerprint=name))
            entries.append({"name": name, "url": url, "fingerprint": name})
        request = {
            "name": plan.name,
            "organization": LAB.name,
            "policies": entries,
            "baseline": entries[0]["name"],
            "tasks": [{"instruction": instruction} for instruction in _TASKS],
            "budget": plan.budget,
            "published": True,
        }
        experiment_id = operator.post("/experiments", request)["experiment_id"]
        opened = station(LAB, operator.url, account.code or "", folder / plan.name, _RoundEvaluator)
        evaluation, person = stack.enter_context(opened)
        person.pause = plan.seconds_between_rounds
        evaluation.station.deliver_rounds()
        asking = round_request(evaluation.robot, plan.name)
        Rounds(evaluation.station, evaluation.robot, experiment_id, asking).play()
