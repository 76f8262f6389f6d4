"""What a station tells the arena about itself, to be kept with the result."""

import platform
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from robot_arena.evaluator.config import Config

# Those that can change what a robot or a policy does.
_PACKAGES = ("lerobot", "torch", "transformers", "gymnasium", "mujoco", "numpy")
_SETTINGS = {"robot", "robot_options", "platform", "cameras", "third_person_camera", "max_steps"}


def station_settings(config: Config) -> dict[str, Any]:
    """The settings that can change a result."""
    given = config.model_dump(include=_SETTINGS, exclude_none=True)
    return dict(to_jsonable_python(given, inf_nan_mode="strings", fallback=str))


def software(pythons: Iterable[Path]) -> dict[str, Any]:
    """The versions of this program, and of the main packages under it and under each Python."""
    versions = {"robot-arena": metadata.version("robot-arena"), "python": platform.python_version()}
    others = [str(each) for python in pythons for each in python.parents[1].glob("lib/*/site-*")]
    for name in _PACKAGES:
        found = [
            *metadata.distributions(name=name),
            *metadata.distributions(name=name, path=others),
        ]
        if found:
            versions[name] = ", ".join(sorted({each.version for each in found}))
    return versions
