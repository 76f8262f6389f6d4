"""Moving an arm gently to a pose, until it is measured there."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robot_arena.foreign.errors import DriverError

# Shares of a joint's span.
PER_SECOND = 0.2
ARRIVED = 0.005
# A servo under load settles a few degrees short of its target.
NEAR = 0.03
# How far a target may run ahead of a slow or blocked joint.
LEAD = 0.1

STALLED_SECONDS = 1.0


class PoseNotReached(DriverError):
    """The arm stopped short of a pose. It is holding still, and may be asked again."""


def glide(
    measure: Callable[[], Any],
    send: Callable[[Any], object],
    goal: Any,
    span: Any,
    rate: float,
    names: Sequence[str],
) -> None:
    """Moves in a straight line of joint values for as long as any joint gets nearer.

    `span` is each joint's usual travel. A gripper may stop short, since it may hold something.
    """
    origin = position = measure()
    gripper = np.array(["gripper" in name for name in names])
    nearest = distance = abs(goal - origin) / span
    seconds = max(distance.max() / PER_SECOND, 1 / rate)
    share, waited = 0.0, 0.0
    while share < 1 or (distance.max() > ARRIVED and waited < STALLED_SECONDS):
        share = min(share + 1 / (seconds * rate), 1)
        target = origin + (goal - origin) * share
        send(np.clip(target, position - LEAD * span, position + LEAD * span))
        time.sleep(1 / rate)
        position = measure()
        distance = abs(goal - position) / span
        waited += 1 / rate
        if share < 1 or (distance < nearest - ARRIVED).any():
            nearest, waited = np.minimum(nearest, distance), 0.0
    worst = int(np.argmax(np.where(gripper, 0, distance)))
    if distance[worst] > NEAR and not gripper[worst]:
        # Or it would keep pushing against whatever is in its way.
        send(position)
        raise PoseNotReached(
            f"the arm did not arrive: {names[worst]} stopped at {position[worst]:.3g} "
            f"on its way to {goal[worst]:.3g}"
        )
