"""A fitted board."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from robot_arena.stats.ranking.counts import Floats, PairCounts, groups
from robot_arena.stats.ranking.explanation import Explanation
from robot_arena.stats.ranking.methods.davidson import calibrate, outcome_chances

ByPair = dict[str, dict[str, float | None]]
"""A value for each two policies; None where no chain of comparisons links them."""

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Standing:
    """One policy's line. Intervals are 95%, and None if they were not asked for."""

    policy: str
    rank: int | None
    score: float
    std: float | None
    low: float | None
    high: float | None
    rank_low: int | None
    rank_high: int | None
    comparisons: int
    provisional: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Ranking:
    """What `rank` returns. `policies` is best first, with provisional policies last."""

    method: str
    comparisons: int
    warnings: tuple[str, ...]
    policies: tuple[Standing, ...]
    settings: Mapping[str, Any]
    """Every setting that the fit used, ready for JSON."""
    explanations: Mapping[str, Explanation]
    """By policy, for those that `joint` ranks. Empty for the other methods."""
    read_as: Mapping[str, Any] | None = None
    """Which of a sheet's columns was read as what."""
    _leads: Floats | None = field(repr=False)
    """Each row's lead over each column, in standard errors of that lead."""
    _log_odds: Floats = field(repr=False)
    _calibrated: bool = field(repr=False)
    _counts: PairCounts = field(repr=False)

    def __str__(self) -> str:
        return f"{self.method}, {self.comparisons:,} comparison{'s' * (self.comparisons != 1)}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "comparisons": self.comparisons,
            "warnings": list(self.warnings),
            "policies": [asdict(standing) for standing in self.policies],
        } | ({"read_as": self.read_as} if self.read_as else {})

    def to_frame(self) -> pd.DataFrame:
        """A row for each policy, best first."""
        frame = pd.DataFrame(self.to_dict()["policies"])
        return frame.astype(dict.fromkeys(("rank", "rank_low", "rank_high"), "Int64"))

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Each score and 95% interval, also saved if a PDF, SVG or PNG file is named."""
        from robot_arena.stats.plots import Picture, label, save  # matplotlib is slow to import

        lines, places = self.policies, range(len(self.policies))
        figure = Picture(figsize=(9, 1.4 + 0.28 * len(lines)), layout="constrained")
        axes = figure.subplots()
        colours = ["0.55" if line.provisional else "C0" for line in lines]
        ends = [(line.low, line.high) if line.std else (line.score, line.score) for line in lines]
        axes.hlines(places, [low or 0 for low, _ in ends], [high or 0 for _, high in ends], colours)
        axes.scatter([line.score for line in lines], places, c=colours, zorder=2)
        labels = [label(line.policy) + " (provisional)" * line.provisional for line in lines]
        axes.set_yticks(places, labels, parse_math=False)
        axes.set_ylim(len(lines) - 0.5, -0.5)
        axes.set_xlabel("Score" if lines[0].std is None else "Score and 95% interval")
        axes.set_title(str(self))
        axes.grid(axis="x", color="0.9")
        return save(figure, path)

    def _repr_html_(self) -> str:
        notes = (str(self), *(f"Warning: {warning}" for warning in self.warnings))
        table = self.to_frame().to_html(index=False, float_format="{:.1f}".format, na_rep="")
        return "".join(f"<p>{escape(note)}</p>" for note in notes) + table

    def chances(self) -> ByPair:
        """The chance that the outer policy is truly better than the inner one; 0.5 for itself."""
        if self._leads is None:
            raise ValueError("Chances need a ranking made with intervals=True.")
        return self._by_name(ndtr(self._leads))

    def win_rates(self) -> ByPair:
        """The chance that the outer policy is preferred to the inner one in one trial.

        What the two policies' rates leave of 1 is the chance of a tie.
        """
        slope, nu = calibrate(self._counts, self._log_odds, rescale=not self._calibrated)
        gaps = slope * (self._log_odds[:, None] - self._log_odds)
        return self._by_name(outcome_chances(gaps, nu)[0])

    def _by_name(self, matrix: Floats) -> ByPair:
        names = [standing.policy for standing in self.policies]
        group = groups(self._counts.games > 0)
        linked = np.where(group[:, None] == group, matrix, np.array(None))
        rows = (dict(zip(names, row, strict=True)) for row in linked.tolist())
        return dict(zip(names, rows, strict=True))
