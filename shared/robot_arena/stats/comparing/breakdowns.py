"""Tables that describe a result: by task, condition and failure, and how each policy ran."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from natsort import index_natsorted

from robot_arena.sheets.rollouts.table import Floats, Labels, Rollouts, group_numbers
from robot_arena.sheets.tables import Indices
from robot_arena.stats.comparing.means import agresti_coull, rounded
from robot_arena.stats.comparing.result import ConditionResult, FailureResult, GridCell, TaskResult
from robot_arena.stats.comparing.speed import completion_times

_MAX_GRID = 2500


def cell_moments(table: Rollouts, cell: Indices, count: int) -> tuple[Floats, Floats, Floats]:
    """Each cell's mean, variance and number of draws. Repeats of a scene are one draw."""
    unit = np.arange(len(cell)) if table.scene is None else group_numbers(table.scene, cell)
    repeats = np.bincount(unit)[unit]
    score = np.bincount(unit, table.score)[unit] / repeats
    rollouts = np.maximum(np.bincount(cell, minlength=count), 1)
    mean = np.bincount(cell, score, count) / rollouts
    variance = np.bincount(cell, (score - mean[cell]) ** 2, count) / rollouts
    return mean, variance, rollouts**2 / np.maximum(np.bincount(cell, repeats, count), 1)


def _cells(
    table: Rollouts, codes: Indices, order: Sequence[int], confidence: float
) -> Iterator[tuple[int, dict[str, Any]]]:
    """For each code and policy that has rollouts: the code, and the fields of its row."""
    if not (known := codes >= 0).all():
        table, codes = table.take(known), codes[known]
    k = len(order)
    cell, keys = pd.factorize(codes * k + np.argsort(order)[table.policy], sort=True)
    mean, variance, draws = cell_moments(table, cell, len(keys))
    figures = np.round([mean, *agresti_coull(mean, variance, draws, confidence)], 12).T.tolist()
    for key, count, own in zip(keys.tolist(), np.bincount(cell).tolist(), figures, strict=True):
        fields = dict(zip(("mean", "low", "high"), own, strict=True))
        yield key // k, {"policy": table.policies[order[key % k]], "rollouts": count, **fields}


def _in_natural_order(labels: Labels) -> Labels:
    """P2 comes before P10."""
    names = list(map(str, labels.names))
    order = index_natsorted(names)
    return Labels([names[i] for i in order], np.append(np.argsort(order), -1)[labels.codes])


def by_task(table: Rollouts, order: Sequence[int], confidence: float) -> tuple[TaskResult, ...]:
    if table.tasks == ("",):
        return ()
    names, codes = _in_natural_order(Labels(table.tasks, table.task))
    cells = _cells(table, codes, order, confidence)
    return tuple(TaskResult(task=names[code], **fields) for code, fields in cells)


def by_condition(table: Rollouts, order: Sequence[int], confidence: float) -> list[ConditionResult]:
    lines = []
    for condition, labels in table.conditions.items():
        names, codes = _in_natural_order(labels)
        for code, fields in _cells(table, codes, order, confidence):
            lines.append(ConditionResult(condition=condition, value=names[code], **fields))
    return lines


def grid_of(table: Rollouts, order: Sequence[int]) -> tuple[GridCell, ...]:
    """The heat map of the first two conditions that vary."""
    varied = [name for name, labels in table.conditions.items() if len(labels.names) > 1]
    if len(varied) < 2:
        return ()
    rows, columns = (_in_natural_order(table.conditions[name]) for name in varied[:2])
    if len(rows.names) * (width := len(columns.names)) > _MAX_GRID:
        return ()
    known = (rows.codes >= 0) & (columns.codes >= 0)
    codes = np.where(known, rows.codes * width + columns.codes, -1)
    return tuple(
        GridCell(
            conditions=(varied[0], varied[1]),
            values=(rows.names[code // width], columns.names[code % width]),
            **{name: fields[name] for name in ("policy", "rollouts", "mean")},
        )
        for code, fields in _cells(table, codes, order, 0.95)
    )


def by_failure(table: Rollouts, order: Sequence[int], confidence: float) -> list[FailureResult]:
    if table.failure is None:
        return []
    names, codes = _in_natural_order(table.failure)
    codes = np.where(table.score < 1, codes, -1)  # a score may have been corrected since
    k, given = len(order), codes >= 0
    counts = np.bincount(codes[given] * k + table.policy[given], minlength=len(names) * k)
    counts, rollouts = counts.reshape(-1, k), np.bincount(table.policy, minlength=k)
    share = counts / rollouts
    low, high = agresti_coull(share, share * (1 - share), rollouts, confidence)
    return [
        FailureResult(
            reason=names[code],
            policy=table.policies[i],
            count=int(counts[code, i]),
            rollouts=int(rollouts[i]),
            share=rounded(share[code, i]),
            low=rounded(low[code, i]),
            high=rounded(high[code, i]),
        )
        for code in np.flatnonzero(counts.any(axis=1)).tolist()
        for i in order
    ]


def how_it_ran(table: Rollouts, policy: int) -> dict[str, Any]:
    """The fields of a `PolicyResult` that come from its rollouts' measures."""
    if table.time is None and not table.measures and table.crashed is None:
        return {}
    own = table.take(table.policy == policy)
    values = {**own.measures, "time": completion_times(own)}
    known = {name: each[~np.isnan(each)] for name, each in values.items()}
    summaries = {"inference_max": np.max, "limited": np.mean, "time": np.mean}
    fields: dict[str, Any] = {
        name: rounded(summaries.get(name, np.median)(known[name]))  # type: ignore[operator]
        for name in ("time", "rate", "inference_median", "inference_max", "limited")
        if len(known.get(name, ()))
    }
    if "waited" in values and own.time is not None and own.time_unit == "seconds":
        both = ~np.isnan(values["waited"] + own.time)
        if total := own.time[both].sum():
            fields["waited"] = rounded(min(values["waited"][both].sum() / total, 1))
    if len(steps := np.unique(known.get("training_step", ()))) == 1:
        fields["training_step"] = int(steps[0])
    return fields | {"crashes": 0 if own.crashed is None else int(own.crashed.sum())}
