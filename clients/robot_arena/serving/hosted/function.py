"""A lab's function as a policy."""

from __future__ import annotations

import importlib.util
import os
import symtable
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from robot_arena.foreign.errors import DriverError, explained
from robot_arena.foreign.imports import resolve
from robot_arena.serving.hosted import send_output_to


class Function:
    def __init__(self, log: str | None, name: str, folder: str) -> None:
        send_output_to(log)
        os.chdir(folder)
        sys.path.insert(0, folder)
        self._name = name
        self._episodes: dict[str, Any] = {}

    def file(self) -> str:
        """The module's file. A wrong name is refused without running the module."""
        module, _, name = self._name.partition(":")
        with explained(f"{self._name} cannot be found"):
            spec = importlib.util.find_spec(module)
            if spec is None or not spec.has_location or not spec.origin:
                raise DriverError(f"{sys.executable} finds no module {module} from {Path.cwd()}")
            if spec.origin.endswith(".py"):
                text = importlib.util.decode_source(Path(spec.origin).read_bytes())
                names = symtable.symtable(text, spec.origin, "exec").get_identifiers()
                if not ({name.partition(".")[0], "__getattr__"} & {*names} or "import *" in text):
                    raise DriverError(f"{spec.origin} has no {name}")
        return spec.origin

    def load(self) -> None:
        with explained(f"{self._name} cannot be loaded"):
            self._function = resolve(self._name)
        if not callable(self._function):
            raise DriverError(f"{self._name} is not a function")

    def infer(self, episode: str, observation: dict[str, Any]) -> Any:
        with explained("the function failed"):
            if episode not in self._episodes:
                is_class = isinstance(self._function, type)
                self._episodes[episode] = self._function() if is_class else self._function
            rows = self._episodes[episode](observation)
        if rows is None:
            raise DriverError("the function returned None, not rows of actions")
        with explained("the function must return rows of numbers"):
            rows = rows["actions"] if isinstance(rows, Mapping) else rows
            return np.atleast_2d(np.asarray(rows, np.float32))

    def end_episode(self, episode: str) -> None:
        self._episodes.pop(episode, None)
