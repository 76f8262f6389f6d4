"""What a test is asked, and what it finds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robot_arena.sheets.rollouts.table import Floats
from robot_arena.stats.comparing.design import Question as Question

Flags = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """In each matrix, entry [i, j] is about policy i's mean less policy j's."""

    difference: Floats
    """NaN where two policies have nothing in common."""
    variance: Floats
    """Of the difference in one round."""
    low: Floats
    decided: Flags
    best: int | None
    test: str
    warnings: tuple[str, ...] = ()
