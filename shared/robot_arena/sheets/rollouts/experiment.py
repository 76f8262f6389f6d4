"""An experiment's rollouts, from the typed columns that its worker and its export both have."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted
from numpy.typing import NDArray

from robot_arena.sheets.rollouts.table import Doubt, Labels, Rollouts
from robot_arena.sheets.tables import TableError

CONDITION_PREFIX = "condition."
MEASURES = ("rate", "inference_median", "inference_max", "waited", "limited", "training_step")
SETTINGS = {
    "goal": str,
    "baseline": str,
    "margin": float,
    "threshold": float,
    "confidence": float,
    "budget": int,
    "task_count": int,
    "blind": bool,
    "stopped": bool,
}


def experiment_rollouts(columns: Mapping[str, Sequence[Any]]) -> Rollouts:
    """The rollouts that count. Crashes, and changes made after names were seen, are its doubts."""
    score = np.asarray(columns["score"], float)
    original = np.asarray(columns["original_score"], float)
    if any(((each < 0) | (each > 1)).any() for each in (score, original)):
        raise TableError("A round's scores must be from 0 to 1.")
    every = _every_row(columns)
    table = _whole_rounds(replace(every, score=score), ~np.isnan(score))
    doubts = []
    changed = (score != original) & ~(np.isnan(score) & np.isnan(original))
    if count := len(np.unique(np.asarray(columns["round"])[changed])):
        rounds = "1 round was" if count == 1 else f"{count:,} rounds were"
        doubts.append(
            Doubt(
                cause=f"{rounds} voided, restored or corrected after the names could be seen.",
                remedy="It must hold both with and without those changes.",
                table=_whole_rounds(replace(every, score=original), ~np.isnan(original)),
            )
        )
    if table.crashed is not None and table.crashed.any():
        counts = np.bincount(table.policy[table.crashed])
        crashes = [f"{n:,} of {table.policies[i]}'s" for i, n in enumerate(counts) if n]
        doubts.append(
            Doubt(
                cause=f"{' and '.join(crashes)} rollouts crashed.",
                remedy="It must hold both with those as failures and without their rounds.",
                table=_whole_rounds(table, ~table.crashed),
            )
        )
    return replace(table, doubts=tuple(doubts))


def _every_row(columns: Mapping[str, Sequence[Any]]) -> Rollouts:
    numbers = {
        name: values
        for name in ("seconds", "steps", *MEASURES)
        if not np.isnan(values := np.asarray(columns.get(name, ()), float)).all()
    }
    settings = {
        name: kind(value)
        for name, kind in SETTINGS.items()
        for value in list(columns.get(name, ())[:1])
        if not pd.isna(value) and value != ""
    }
    policy, task = _labels(columns["policy"]), _labels(columns["task"])
    unit = "steps" if "steps" in numbers and "seconds" not in numbers else "seconds"
    return Rollouts(
        policies=tuple(policy.names),
        tasks=tuple(task.names),
        policy=policy.codes,
        task=task.codes,
        score=np.zeros(len(policy.codes)),
        scene=np.unique(np.asarray(columns["round"], np.intp), return_inverse=True)[1],
        cycle=np.asarray(columns["cycle"], np.intp),
        cycle_rounds=np.asarray(columns["cycle_rounds"], np.intp),
        time=numbers.get(unit),
        time_unit="steps" if unit == "steps" else "seconds",
        conditions={
            name.removeprefix(CONDITION_PREFIX): labels
            for name in columns
            if name.startswith(CONDITION_PREFIX) and (labels := _labels(columns[name])).names
        },
        failure=_labels(columns["failure"]) if "failure" in columns else None,
        measures={name: numbers[name] for name in MEASURES if name in numbers},
        crashed=np.asarray(columns["ended"], object) == "crashed" if "ended" in columns else None,
        settings=settings,
    )


def _labels(texts: Sequence[str | None]) -> Labels:
    names = natsorted(sorted(filter(None, set(texts))))
    codes: dict[str | None, int] = {name: code for code, name in enumerate(names)}
    return Labels(names, np.array([codes.get(text, -1) for text in texts], np.intp))


def _whole_rounds(table: Rollouts, kept: NDArray[np.bool_]) -> Rollouts:
    """Drop each round that has a row which is not kept, and shorten its cycle to match."""
    if kept.all() or table.scene is None or table.cycle is None or table.cycle_rounds is None:
        return table
    dropped, first = np.unique(table.scene[~kept], return_index=True)
    cycles, cycle = np.unique(table.cycle, return_inverse=True)
    sizes = table.cycle_rounds - np.bincount(cycle[~kept][first], minlength=len(cycles))[cycle]
    emptied = np.unique(table.cycle[sizes <= 0])
    renumbered = table.cycle - np.searchsorted(emptied, table.cycle)
    return replace(table, cycle=renumbered, cycle_rounds=sizes).take(~np.isin(table.scene, dropped))
