"""Checking a station without moving its robot."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image

from robot_arena.evaluator.broker import Broker
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.driver import Driver, State
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.rig import Rig
from robot_arena.evaluator.rollout import RATE_HELD
from robot_arena.wire.errors import ArenaError
from robot_arena.wire.platforms import Platform

SECONDS = 1.0


@dataclass(frozen=True)
class StationReport:
    platform: Platform
    # Written if the robot describes its own platform.
    platform_file: Path | None
    pictures: dict[str, Path]
    state: State
    # Observations a second. An action takes some time too, which is not measured.
    rate: float
    holds_rate: bool
    notes: list[str]


def check_station(
    config: Config, folder: Path, confirm: Callable[[str], bool] | None = None
) -> StationReport:
    """Connects, and saves a picture from each camera in `folder`.

    `confirm` is asked first if connecting could drop the arm. With nobody to ask, an arm that this
    station left holding is refused.
    """
    notes: list[str] = []

    def find_platform(name: str, own: Platform | None) -> Platform:
        try:
            if config.arena:
                with contextlib.closing(Broker(config.arena, config.code, notes.append)) as broker:
                    return broker.platform(name, own)
        except EvaluationError:
            notes.append(f"The arena has no limits for {name} yet.")
        except ArenaError as error:
            if own is None:
                raise
            notes.append(f"Not compared with the arena's platform: {error}.")
        if own is None:
            raise EvaluationError(f"platform: {name} is not built in or a file, so set `arena`")
        return own

    with contextlib.closing(Driver.load(config, still=True)) as driver:
        rig = Rig(config, driver, find_platform)
        warning = rig.warning_before_connecting
        if warning and confirm and not confirm(warning):
            raise EvaluationError("the robot was not connected")
        if warning and not confirm and rig.was_left_holding:
            raise EvaluationError(f"the arm may be holding its pose. {warning} Then use --yes")
        notes += rig.connect()
        moments = [time.monotonic()]
        while len(moments) < 4 or moments[-1] < moments[0] + SECONDS:
            images, state = rig.observe()
            moments.append(time.monotonic())
    rate, platform = float(1 / np.mean(np.diff(moments))), rig.platform
    holds_rate = not rig.real_time or rate >= RATE_HELD * platform.rate
    if not holds_rate:
        notes.append(
            f"Warning: at {rate:.1f} observations a second the robot cannot hold the platform's "
            f"rate of {platform.rate:g} Hz. Try fewer or smaller camera images."
        )
    if rig.warning_at_exit and rig.warning_at_exit not in notes:
        notes.append(rig.warning_at_exit)
    folder.mkdir(parents=True, exist_ok=True)
    pictures = {name: folder / f"{name}.png" for name in images}
    for name, image in images.items():
        PIL.Image.fromarray(image).save(pictures[name])
    platform_file = None
    if rig.derived:
        platform_file = folder / "platform.yaml"
        platform_file.write_text(rig.derived.to_yaml())
    return StationReport(platform, platform_file, pictures, state, rate, holds_rate, notes)
