"""An experiment's file. docs/reference/experiments.md describes its keys."""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from robot_arena.evaluator.config import Config, parse_config, read_config
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.wire.api.experiments import Entry, NewExperiment, Task
from robot_arena.wire.openpi import OpenpiConfig
from robot_arena.wire.problems import first_problem
from robot_arena.wire.yaml_files import known_keys, read_mapping

TEMPLATE = """\
# Run it with `arena experiment run FILE`. After the first round, nothing here can change.
name: {name}

# The robot: a station's file, or its keys in place. It needs no arena and no code.
station: station.yaml
# station: {{robot: simulated}}   # to try it with no robot
# station: {{robot: "my_arm:Arm", platform: my_arm.yaml}}

# Each is a running server, a LeRobot checkpoint to serve, or a policy that the arena has.
policies:
  old: ws://localhost:8000
  new:
    lerobot: outputs/checkpoints/last/pretrained_model
    # python: ~/envs/lerobot/bin/python   # the one that has LeRobot

# The policy to beat. It stays in until the leader is shown to be better.
baseline: old

# Every policy gets these words. With stages, progress is the share of them that was reached.
tasks:
  - put the block in the bowl
  - instruction: open the drawer
    stages: [reached, gripped, opened]

# The most rollouts in all. `arena compare --plan --budget 120` says what that can find.
budget: 120

# This close to the best is good enough: 0.1 is 10 points of success. It saves many rollouts.
margin: 0.1
"""

_REQUIRED = ("station", "policies", "tasks", "budget")
_KEYS = ("name", *_REQUIRED, "baseline", "margin", "confidence")
# Stands for a checkpoint's address until it is served.
_NOT_SERVED = "ws://127.0.0.1"


class Checkpoint(BaseModel):
    """The fields after `lerobot` are the options of `arena policy serve`."""

    lerobot: str
    python: str | None = None
    device: str | None = None
    action_space: str | None = None
    cameras: dict[str, str] = {}
    state: list[str] = []


# The keys of each kind of policy. The first says which kind it is.
_SOURCES = (tuple(Checkpoint.model_fields), ("url", "authorization", "openpi_config"), ("policy",))


@dataclass(frozen=True)
class ExperimentFile:
    path: Path
    station: Config
    # Its platform, and the addresses of `checkpoints`, are known only when it runs.
    request: NewExperiment
    checkpoints: dict[str, Checkpoint]


def read_experiment(path: Path, name: str | None = None) -> ExperimentFile:
    """`name` takes the place of the file's. An EvaluationError says what is wrong with it."""
    try:
        keys = known_keys(read_mapping(path, as_text=True, sentences=("tasks", "failures")), _KEYS)
        if missing := [key for key in _REQUIRED if key not in keys]:
            raise ValueError(f"{missing[0]} is missing; `arena experiment new` writes an example")
        station, sources = keys.pop("station"), _policies(keys["policies"], path.parent)
        keys["policies"] = [
            Entry(name=key, url=_NOT_SERVED) if isinstance(source, Checkpoint) else source
            for key, source in sources.items()
        ]
        keys["tasks"] = _tasks(keys["tasks"])
        keys["name"] = name or keys.get("name", path.stem)
        request = NewExperiment.model_validate(keys)
        checkpoints = {key: each for key, each in sources.items() if isinstance(each, Checkpoint)}
        return ExperimentFile(path, _station(station, path), request, checkpoints)
    except FileNotFoundError as error:
        raise EvaluationError(f"there is no file {error.filename}") from None
    except ValueError as error:
        raise EvaluationError(f"{path}: {_problem(error)}") from None


def _station(station: object, path: Path) -> Config:
    if isinstance(station, dict):
        # Read again, since a robot's options are numbers and flags as well as text.
        return parse_config(known_keys(read_mapping(path), _KEYS)["station"], path)
    if not isinstance(station, str):
        raise ValueError("station: give a station's file, or its keys")
    return read_config(path.parent / Path(station).expanduser(), needs_arena=False)


def _policies(policies: object, folder: Path) -> dict[str, Entry | Checkpoint]:
    if not isinstance(policies, dict) or len(policies) < 2:
        raise ValueError("policies: give two or more lines of `NAME: ws://HOST:PORT`, with no dash")
    sources = {}
    for name, source in policies.items():
        try:
            sources[name] = _policy(name, source, folder)
        except ValueError as error:
            raise ValueError(f"policies: {name}: {_problem(error)}") from None
    return sources


def _policy(name: str, source: object, folder: Path) -> Entry | Checkpoint:
    if isinstance(source, str):
        is_address = "://" in source or re.search(r":\d+$", source)
        is_folder = source.startswith(("/", "~", ".")) or (folder / source).is_dir()
        source = {"url" if is_address else "lerobot" if is_folder else "policy": source.strip()}
    if not isinstance(source, dict):
        raise ValueError("give an address such as ws://HOST:PORT, or {lerobot: FOLDER}")
    keys = known_keys(source, [key for kind in _SOURCES for key in kind])
    if len(kinds := [kind for kind in _SOURCES if kind[0] in keys]) != 1:
        raise ValueError("give one of lerobot, url and policy")
    if stray := [key for key in keys if key not in kinds[0]]:
        raise ValueError(f"{stray[0]} does not go with {kinds[0][0]}")
    if "lerobot" in keys:
        return Checkpoint.model_validate(keys)
    if isinstance(openpi := keys.get("openpi_config"), str):
        keys["openpi_config"] = {"preset": openpi.lower()}
    elif isinstance(openpi, dict):
        keys["openpi_config"] = known_keys(openpi, OpenpiConfig.model_fields)
    return Entry.model_validate({"name": name, **keys})


def _tasks(tasks: object) -> list[Task]:
    read = []
    for number, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
        try:
            read.append(_task(task))
        except ValueError as error:
            raise ValueError(f"tasks: {number}: {_problem(error)}") from None
    return read


def _task(task: object) -> Task:
    try:
        keys = task if isinstance(task, dict) else {"instruction": task}
        keys = known_keys(keys, Task.model_fields)
    except ValueError as error:
        raise ValueError(f"{error}. Put a task that holds a colon in quotes") from None
    return Task.model_validate(keys)


def _problem(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problem = first_problem(error)
    if problem.startswith(("margin", "confidence")):
        return f"{problem}; write 0.1 for 10 points, or 0.95 for 95%"
    return problem
