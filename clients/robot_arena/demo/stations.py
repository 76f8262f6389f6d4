"""A simulated robot with a simulated person at it, on the real client."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import TypeVar

from robot_arena.demo.cast import LABS, Lab
from robot_arena.demo.evaluators import SimulatedEvaluator
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.evaluation import Evaluation, evaluation
from robot_arena.robots.simulated.robot import SimulatedRobot

MAX_STEPS = 90

Person = TypeVar("Person", bound=SimulatedEvaluator)


@contextlib.contextmanager
def station(
    lab: Lab, url: str, code: str, folder: Path, kind: type[Person]
) -> Iterator[tuple[Evaluation, Person]]:
    config = Config.model_validate(
        {
            "arena": url,
            "code": code,
            "cameras": list(lab.cameras),
            "max_steps": MAX_STEPS,
            "folder": folder,
            "keep_sent": False,
        }
    )
    room = [each.name for each in LABS].index(lab.name)
    robot = SimulatedRobot(dict.fromkeys(lab.cameras, ""), room=room)
    person = kind(lab, robot, Random())
    robot.real_time = False
    with evaluation(config, person, lambda _: Driver.of(robot)) as opened:
        yield opened, person
