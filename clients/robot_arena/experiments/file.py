"""An experiment's file. docs/reference/experiments.md describes its keys."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from robot_arena.evaluator.config import Config, parse_config, read_config
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.experiments.checkpoints import SOURCES, Source, find_sources
from robot_arena.experiments.manual import PLACEHOLDERS, missing_program
from robot_arena.serving.source import python_of
from robot_arena.wire.api.designs import Entry, NewExperiment, Task
from robot_arena.wire.config import Playback
from robot_arena.wire.openpi import OpenpiConfig
from robot_arena.wire.problems import first_problem, look_alike
from robot_arena.wire.yaml_files import known_keys, read_mapping

MANUAL = "manual"
# In the station's folder: what the policies that it serves print.
POLICY_LOG = "policies.log"

_REQUIRED = ("station", "policies", "tasks", "budget")
_KEYS = (
    "name", *_REQUIRED, "goal", "baseline", "margin", "threshold", "confidence", "series", "seed",
    "max_seconds", "failures", "latency",
)  # fmt: skip
# The keys of each kind of policy, under the one that says which kind it is.
_KINDS = {kind: (*model.model_fields, "latency") for kind, model in SOURCES.items()} | {
    "url": ("url", "authorization", "openpi_config", *Playback.model_fields, "latency"),
    "policy": ("policy", "latency"),
    "command": ("command",),
}
# Stands for a checkpoint's address until it is served.
_NOT_SERVED = "ws://127.0.0.1"


class _Command(BaseModel):
    command: list[str] = Field(min_length=1)


@dataclass(frozen=True)
class Policy:
    """What the arena is told of a policy, and what this station has to serve or run for it."""

    entry: Entry
    source: Source | None = None
    command: list[str] = field(default_factory=list)
    # It is one of a pattern's matches, or of a training run's checkpoints.
    matched: bool = False

    @classmethod
    def served(cls, name: str, source: Source, latency: object, matched: bool = False) -> "Policy":
        recorded = source.model_dump(mode="json", exclude_defaults=True)
        known = {"name": name, "source": recorded, "step": source.step, "latency": latency}
        entry = Entry.model_validate({"url": _NOT_SERVED, **known, **source.settings()})
        return cls(entry, source, matched=matched)


@dataclass(frozen=True)
class ExperimentFile:
    path: Path
    station: Config
    # The fields of its request, apart from the policies.
    design: dict[str, Any]
    policies: dict[str, Policy]
    # What the user should know of it, such as a checkpoint that was left out.
    notes: list[str] = field(default_factory=list)

    @property
    def request(self) -> NewExperiment:
        """Its platform, and the addresses of its `sources`, are known only when it runs."""
        entries = [policy.entry for policy in self.policies.values()]
        with _about(self.path):
            return NewExperiment.model_validate(self.design | {"policies": entries})

    @property
    def series(self) -> str | None:
        return self.design.get("series")

    @property
    def sources(self) -> dict[str, Source]:
        return {name: each.source for name, each in self.policies.items() if each.source}

    @property
    def commands(self) -> dict[str, list[str]]:
        return {name: each.command for name, each in self.policies.items() if each.command}


def which_experiment(path: Path) -> tuple[str, Config]:
    """Its name and its station. Its checkpoints may be gone."""
    with _about(path):
        design, station = _read(path, None)
    return design["name"], station


def read_experiment(path: Path, name: str | None = None) -> ExperimentFile:
    """`name` takes the place of the file's. An EvaluationError says what is wrong with it."""
    notes: list[str] = []
    with _about(path):
        design, station = _read(path, name)
        design["tasks"] = _tasks(design["tasks"])
        given, latency = design.pop("policies"), design.pop("latency", None)
        with _about("policies"):
            if design["manual"]:
                policies = _manual_policies(given, design["tasks"], path.parent)
            else:
                policies = _driven_policies(given, latency, station, path.parent, notes)
    file = ExperimentFile(path, station, design, policies, notes)
    # A series may have any number of checkpoints, and chooses among them once it knows its past.
    if not file.series:
        _ = file.request
    return file


def _read(path: Path, name: str | None) -> tuple[dict[str, Any], Config]:
    keys = known_keys(read_mapping(path, as_text=True, sentences=("tasks", "failures")), _KEYS)
    if missing := [key for key in _REQUIRED if key not in keys]:
        raise ValueError(f"{missing[0]} is missing; `arena experiment new` writes an example")
    keys["name"] = name or keys.get("name", path.stem)
    with _about("series"):
        is_series = TypeAdapter(bool).validate_python(keys.get("series", False))
    keys["series"] = keys["name"] if is_series else None
    goal = keys.get("goal", "beats_baseline" if is_series else "best")
    keys["goal"] = re.sub("[- ]", "_", str(goal).lower())
    station = _station(keys.pop("station"), path)
    return keys | {"manual": station.robot == MANUAL}, station


def _station(station: object, path: Path) -> Config:
    if isinstance(station, dict):
        # Read again, since a robot's options are numbers and flags as well as text.
        return parse_config(known_keys(read_mapping(path), _KEYS)["station"], path)
    if not isinstance(station, str):
        raise ValueError("station: give a station's file, its keys, or `manual`")
    if station.lower() == MANUAL:
        return parse_config({"robot": MANUAL}, path)
    return read_config(path.parent / Path(station).expanduser(), needs_arena=False)


def _driven_policies(
    given: object, latency: object, station: Config, folder: Path, notes: list[str]
) -> dict[str, Policy]:
    if not isinstance(given, dict):
        raise ValueError(
            "give lines of `NAME: ws://HOST:PORT`, with no dash. Names alone need `station: manual`"
        )
    policies: dict[str, Policy] = {}
    for name, source in given.items():
        with _about(name):
            kind, keys = _kind_and_keys(source, folder)
            charged = keys.pop("latency", latency)
            if kind == "command":
                raise ValueError("a command needs `station: manual`")
            if kind in SOURCES:
                python = python_of(station.python, station.beside, None)
                stated = SOURCES[kind].model_validate(keys)
                found = find_sources(name, stated, folder, python, notes.append)
                new = {n: Policy.served(n, s, charged, n != name) for n, s in found.items()}
            else:
                new = {
                    name: Policy(Entry.model_validate({"name": name, "latency": charged} | keys))
                }
            if twice := new.keys() & policies.keys():
                raise ValueError(f"{min(twice)} is given twice")
        policies |= new
    return policies


def _kind_and_keys(source: object, folder: Path) -> tuple[str, dict[str, Any]]:
    if isinstance(source, str):
        is_address = "://" in source or re.search(r":\d+$", source)
        # No policy of an arena has a slash or a star in its name.
        is_path = re.search(r"^[~.]|[/*]", source) or (folder / source).is_dir()
        source = {"url" if is_address else "lerobot" if is_path else "policy": source.strip()}
    if not isinstance(source, dict):
        raise ValueError("give an address such as ws://HOST:PORT, or {lerobot: FOLDER}")
    keys = known_keys(source, {key: None for kind in _KINDS.values() for key in kind})
    if len(kinds := [kind for kind in _KINDS if kind in keys]) != 1:
        raise ValueError(f"give one of {', '.join(_KINDS)}")
    if stray := [key for key in keys if key not in _KINDS[kinds[0]]]:
        raise ValueError(f"{stray[0]} does not go with {kinds[0]}")
    if isinstance(openpi := keys.get("openpi_config"), str):
        keys["openpi_config"] = {"preset": openpi.lower()}
    elif isinstance(openpi, dict):
        keys["openpi_config"] = known_keys(openpi, OpenpiConfig.model_fields)
    return kinds[0], keys


def _manual_policies(given: object, tasks: list[Task], folder: Path) -> dict[str, Policy]:
    if isinstance(given, list):
        names = TypeAdapter(list[str]).validate_python(given)
        if len(set(names)) < len(names):
            raise ValueError("name each once")
        return {name: Policy(Entry(name=name)) for name in names}
    if not (isinstance(given, dict) and all(isinstance(each, dict) for each in given.values())):
        raise ValueError("give a list of names, or lines of `NAME: {command: [PROGRAM, ...]}`")
    policies = {}
    for name, keys in given.items():
        with _about(name):
            command = _Command.model_validate(known_keys(keys, ["command"])).command
            _check_placeholders(command, tasks)
            entry = Entry(name=name, source={"command": [*command]})
        policies[name] = Policy(entry, command=command)
    if program := missing_program({name: each.command for name, each in policies.items()}, folder):
        raise ValueError(f"there is no program {program!r}, or it may not be run")
    return policies


def _check_placeholders(command: list[str], tasks: list[Task]) -> None:
    """Other words in braces stay as they are, since they may be the program's own syntax."""
    scenes = [{*scene, *PLACEHOLDERS} for task in tasks for scene in task.scenes or [{}]]
    for word in re.findall(r"\{(\w+)\}", " ".join(command)):
        if look_alike(word, set().union(*scenes)) and not all(word in each for each in scenes):
            raise ValueError(f"command: {{{word}}} is misspelt, or is not in every scene")


def _tasks(tasks: object) -> list[Task]:
    read = []
    for number, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
        with _about(f"tasks: {number}"):
            try:
                keys = task if isinstance(task, dict) else {"instruction": task}
                keys = known_keys(keys, Task.model_fields)
            except ValueError as error:
                raise ValueError(f"{error}. Put a task that holds a colon in quotes") from None
            read.append(Task.model_validate(keys))
    return read


@contextlib.contextmanager
def _about(place: object) -> Iterator[None]:
    """Puts `place` before an error's text. With the file's path, the error is complete."""
    kind = EvaluationError if isinstance(place, Path) else ValueError
    try:
        yield
    except FileNotFoundError as error:
        raise EvaluationError(f"there is no file {error.filename}") from None
    except ValueError as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else str(error)
        if problem.startswith(("margin:", "threshold:", "confidence:")):
            problem += "; write 0.1 for 10 points, or 0.95 for 95%"
        raise kind(f"{place}: {problem}") from None
