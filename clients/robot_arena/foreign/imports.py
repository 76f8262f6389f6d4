"""Importing what only the other Python has."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

from robot_arena.foreign.errors import DriverError


def resolve(path: str) -> Any:
    """The object that `MODULE:NAME` names."""
    module, _, names = path.partition(":")
    found: Any = importlib.import_module(module)
    for name in names.split("."):
        found = getattr(found, name)
    return found


def require(module: str) -> Any:
    """Imports a package that the user has to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DriverError(
            f"{module.partition('.')[0]} cannot be imported by {sys.executable} ({error}): name "
            "the Python of an environment that has it, as `python:` in a file or with --python"
        ) from None


def require_lerobot() -> None:
    version = require("lerobot").__version__
    # A checkout that is not installed has the version "unknown".
    if [] < [*map(int, re.findall(r"\d+", version))] < [0, 4, 4]:
        raise DriverError(f"{sys.executable} has LeRobot {version}; 0.4.4 or later is needed")
