"""Figures of a result. Importing this loads matplotlib."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from robot_arena.stats.comparing.design import Goal
from robot_arena.stats.comparing.result import Result
from robot_arena.stats.comparing.summary import level, measure, percent
from robot_arena.stats.plots import Picture, label

_BEST, _RUNNING, _BEATEN = "#0072b2", "0.15", "0.55"
_LINES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "0.2")
"""The palette of Okabe and Ito, which people with any colour vision can tell apart."""
_BOUND: dict[str, Any] = {"color": "#d55e00", "linewidth": 0.9, "linestyle": "--"}
_MAX_MAPS = 8


def result_figure(result: Result) -> Figure:
    """The means and differences, and under them whatever else the rollouts recorded."""
    lines = result.policies
    longest = max((len(_name(result, line.policy)) for line in lines), default=0)
    parts: list[tuple[Callable[[SubFigure, Result], None], float]] = [
        (_means, 0.95 + 0.34 * len(lines))
    ]
    if len({line.training_step for line in lines} - {None}) > 1:
        parts.append((_training, 2.3))
    if result.completion:
        parts.append((_completion, 2.3))
    if result.grid:
        rows = len({cell.values[0] for cell in result.grid})
        parts.append((_heat_maps, (1.1 + min(0.25 * rows, 4)) * _grid_shape(result)[0]))
    heights = [height for _, height in parts]
    width = (6.2 if result.pairs or len(parts) > 1 else 4.2) + 0.075 * longest
    figure = Picture(figsize=(width, sum(heights)), layout="constrained")
    places = figure.subfigures(len(parts), squeeze=False, height_ratios=heights)[:, 0]
    for (draw, _), place in zip(parts, places, strict=True):
        draw(place, result)
    return figure


def _name(result: Result, policy: str) -> str:
    return label(policy) + (" (baseline)" if policy == result.baseline else "")


def _means(figure: SubFigure, result: Result) -> None:
    """Each policy's mean and, beside it, its difference from the baseline or else the leader."""
    lines = result.policies
    names = [_name(result, line.policy) for line in lines]
    ratios = (3, 2) if result.pairs else (1,)
    panels = figure.subplots(1, len(ratios), sharey=True, squeeze=False, width_ratios=ratios)[0]
    means = panels[0]
    for row, line in enumerate(lines):
        _interval(means, row, line.mean, line.low, line.high, _colour(result, line.policy))
        text = (
            f"{percent(line.mean)}  n = {line.rollouts:,}  {line.letters if result.pairs else ''}"
        )
        text += f"\n{line.badge}" if line.badge else ""
        means.text(1.04, row, text, va="center", size=8, transform=means.get_yaxis_transform())
    means.set_yticks(range(len(lines)), names, parse_math=False)
    means.set(xlim=(0, 1), ylim=(max(len(lines), 1) - 0.5, -0.5))
    means.xaxis.set_major_formatter(PercentFormatter(1))
    if result.threshold is not None:
        means.axvline(result.threshold, **_BOUND)
    means.set_xlabel(f"{measure(result).capitalize()}\nwith {level(result)} interval", size=9)
    if result.pairs:
        _differences(panels[1], result)
    for axes in panels:
        _plain(axes)
        axes.grid(axis="x", color="0.92")
        axes.spines["left"].set_visible(False)
        axes.tick_params(axis="y", length=0, labelsize=9, pad=6)


def _differences(axes: Axes, result: Result) -> None:
    reference = result.baseline or result.policies[0].policy
    rows = {line.policy: row for row, line in enumerate(result.policies)}
    axes.axvline(0, color="0.3", linewidth=0.8)
    if result.margin and result.goal != Goal.AT_LEAST:
        # A rival may be this far above the reference, or a candidate this far below it.
        named = reference == result.policies[0].policy and result.goal != Goal.NO_WORSE
        side = 100 if named or result.goal == Goal.BEATS_BASELINE else -100
        axes.axvline(side * result.margin, **_BOUND)
    for pair in result.pairs:
        if reference in (pair.better, pair.worse) and pair.difference is not None:
            other, sign = (pair.better, 100) if pair.worse == reference else (pair.worse, -100)
            gap, low, high = (sign * value for value in (pair.difference, pair.low, pair.high))
            _interval(axes, rows[other], gap, low, high, _colour(result, other))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    name = "the baseline" if result.baseline else label(reference, 20)
    axes.set_xlabel(
        f"Difference from {name}\nin points, {level(result)} interval", size=9, parse_math=False
    )


def _training(figure: SubFigure, result: Result) -> None:
    lines = [line for line in result.policies if line.training_step is not None]
    points = sorted((p.training_step, p.mean, p.mean - p.low, p.high - p.mean) for p in lines)
    steps, means, *errors = np.transpose(np.array(points))
    axes = figure.subplots()
    axes.errorbar(steps, means, errors, marker="o", color=_BEST, markersize=4, clip_on=False)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    _shares(axes, "Training step", measure(result).capitalize())


def _completion(figure: SubFigure, result: Result) -> None:
    axes = figure.subplots()
    end = 1.05 * max(max(curve.times, default=0) for curve in result.completion) or 1
    drawn = []
    for index, curve in enumerate(result.completion):
        shares = (0, *curve.shares)
        colour, dashes = _LINES[index % len(_LINES)], ("-", "--", ":")[index // len(_LINES) % 3]
        times = (0, *curve.times, end)
        drawn += axes.step(
            times, (*shares, shares[-1]), dashes, where="post", color=colour, clip_on=False
        )
    names = [label(curve.policy, 24) for curve in result.completion[:10]]
    legend = axes.legend(drawn[:10], names, loc=(1.02, 0), frameon=False, fontsize=8)
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set_xlim(0, end)
    _shares(axes, result.time_unit.capitalize(), "Completed")


def _grid_shape(result: Result) -> tuple[int, int]:
    """The rows and columns of heat maps: one map for each of the first policies."""
    count = min(len(result.policies), _MAX_MAPS)
    across = min(count, 4 if len({cell.values[1] for cell in result.grid}) <= 4 else 2)
    return -(-count // across), across


def _heat_maps(figure: SubFigure, result: Result) -> None:
    ordered = [(line.condition, line.value) for line in result.conditions]
    rows, columns = (
        list(dict.fromkeys(value for name, value in ordered if name == condition))
        for condition in result.grid[0].conditions
    )
    means = {(cell.policy, *cell.values): cell.mean for cell in result.grid}
    panels = figure.subplots(*_grid_shape(result), squeeze=False, sharey=True).ravel()
    for axes in panels[len(result.policies) :]:
        axes.set_visible(False)
    for axes, line in zip(panels, result.policies, strict=False):
        values = np.array([[means.get((line.policy, r, c), np.nan) for c in columns] for r in rows])
        axes.imshow(values, cmap="Blues", vmin=-0.1, vmax=1, aspect="auto")
        axes.set_title(label(line.policy, 24), size=9, parse_math=False)
        text = {"size": 7, "parse_math": False}
        axes.set_yticks(range(len(rows)), [label(name, 20) for name in rows], **text)
        names = [label(name, 14) for name in columns]
        axes.set_xticks(range(len(columns)), names, rotation=45, ha="right", **text)
        for (row, column), value in np.ndenumerate(values):
            if len(rows) <= 20 and len(columns) <= 10 and not np.isnan(value):
                colour = "white" if value > 0.55 else "black"
                shown = f"{100 * value:.0f}"
                axes.text(column, row, shown, ha="center", va="center", color=colour, size=7)


def _shares(axes: Axes, across: str, up: str) -> None:
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(across, size=9)
    axes.set_ylabel(up, size=9)
    axes.grid(axis="y", color="0.92")
    _plain(axes)


def _colour(result: Result, policy: str) -> str:
    return _BEST if policy == result.best else _RUNNING if policy in result.running else _BEATEN


def _interval(axes: Axes, row: int, value: float, low: float, high: float, colour: str) -> None:
    axes.plot((low, high), (row, row), color=colour, linewidth=1.6, solid_capstyle="butt")
    axes.plot(value, row, "o", color=colour, markersize=5.5, clip_on=False)


def _plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    axes.set_axisbelow(True)
