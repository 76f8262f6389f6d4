"""The demo's policies and evaluators together, without the network or the videos."""

from itertools import cycle
from random import Random

import numpy as np
import pandas as pd

from robot_arena.demo.cast import ENTRANTS, LABS
from robot_arena.demo.evaluators import SimulatedEvaluator
from robot_arena.demo.policies import SimulatedPolicy
from robot_arena.demo.stations import MAX_STEPS
from robot_arena.robots.simulated.robot import SimulatedRobot


def roll_out(policy, robot, person, task):
    robot.reset()
    seen = robot.observe()
    observation = {
        "prompt": task,
        "observation/cartesian_position": seen.state["cartesian_position"],
        "observation/exterior_image_1_left": next(iter(seen.images.values())),
    }
    for _, action in zip(range(MAX_STEPS), policy.actions(observation), strict=False):
        if person.wants_stop():
            break
        robot.act(np.array(action, np.float32))


def rehearse(sessions, seed):
    random, rows, stations = Random(seed), [], []
    policies = {entrant.name: SimulatedPolicy(entrant, random) for entrant in ENTRANTS}
    for number, lab in enumerate(LABS):
        robot = SimulatedRobot({lab.cameras[0]: ""}, room=number, seed=seed)
        stations.append((lab, robot, SimulatedEvaluator(lab, robot, random)))
    for _, (lab, robot, person) in zip(range(sessions), cycle(stations)):
        row = {"organization": lab.name, "instruction": person.task()}
        for label, name in zip("AB", random.sample(list(policies), 2), strict=True):
            person.ready(label)
            roll_out(policies[name], robot, person, row["instruction"])
            row[f"policy_{label.lower()}"] = name
            row[f"progress_{label.lower()}"] = person.score(label).progress / 100
        rows.append(row | {"preference": person.preference(), "feedback": person.reason()})
    return pd.DataFrame(rows)
