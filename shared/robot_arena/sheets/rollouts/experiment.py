"""Rollouts from the typed columns of an experiment, its export or a sheet, and which ones count."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsort_keygen

from robot_arena.sheets.rollouts.table import Doubt, Labels, Rollouts, group_numbers, splits
from robot_arena.sheets.tables import Mask, TableError, in_use

CONDITION = "condition."
PLACES = ("round", "cycle", "cycle_rounds")
MEASURES = ("rate", "inference_median", "inference_max", "waited", "limited", "training_step")
NUMBERS = ("score", "original_score", "seconds", "steps", *MEASURES)
SETTINGS = {
    **dict.fromkeys(("goal", "baseline", "empty"), str),
    **dict.fromkeys(("margin", "threshold", "confidence"), float),
    "budget": int,
    "task_count": int,
    "blind": bool,
    "stopped": bool,
}
_NATURAL = natsort_keygen()
_REMEDY = "Add --empty fail if they are failures, or --empty skip if they do not count."
_REPLAYED = 1e-6  # repeats are replays if chance would make them all agree this rarely


def every_rollout(columns: Mapping[str, Any], **facts: Any) -> Rollouts:
    """One for each row, with or without a score. A setting is the first value of its column."""
    numbers: dict[str, Any] = {n: np.asarray(columns[n], float) for n in NUMBERS if n in columns}
    score, original = numbers.pop("score"), numbers.pop("original_score", None)
    if any(((each < 0) | (each > 1)).any() for each in (score, original) if each is not None):
        raise TableError("A round's scores must be from 0 to 1.")
    numbers = {name: values for name, values in numbers.items() if not np.isnan(values).all()}
    places = {name: np.asarray(columns[name], np.intp) for name in PLACES if name in columns}
    settings = {name: columns[name][0] for name in SETTINGS if name in columns}
    labels = {name: _labels(columns[name]) for name in columns if name.startswith(CONDITION)}
    policy, task = _labels(columns["policy"]), _labels(columns.get("task", [""] * len(score)))
    unit: Any = "steps" if "steps" in numbers and "seconds" not in numbers else "seconds"
    return Rollouts(
        policies=tuple(policy.names),
        tasks=tuple(task.names) or ("",),
        policy=policy.codes,
        task=task.codes.clip(0),
        score=score,
        original_score=original,
        scene=pd.factorize(places["round"], sort=True)[0] if "round" in places else None,
        cycle=places.get("cycle"),
        cycle_rounds=places.get("cycle_rounds"),
        time=numbers.get(unit),
        time_unit=unit,
        conditions={n.removeprefix(CONDITION): each for n, each in labels.items() if each.names},
        failure=_labels(columns["failure"]) if "failure" in columns else None,
        measures={name: numbers[name] for name in MEASURES if name in numbers},
        crashed=np.asarray(pd.Index(columns["ended"]) == "crashed") if "ended" in columns else None,
        settings={n: SETTINGS[n](v) for n, v in settings.items() if v not in (None, "")},
        **facts,
    )


def counted(every: Rollouts) -> Rollouts:
    """The rollouts that count. Whatever might count otherwise is among their doubts."""
    if all(each is not None for each in (every.scene, every.cycle, every.cycle_rounds)):
        return _finished_rounds(every)
    table = _without_unknown(every)
    if table.scene is None or not splits(unit := group_numbers(table.scene, table.policy)):
        return table
    first = np.unique(unit, return_index=True)[1]
    group = group_numbers(table.task, table.policy)
    value = group_numbers(group, pd.factorize(table.score)[0])
    share = np.bincount(value)[value] / np.bincount(group)[group]
    agree = np.log(np.bincount(group, share) / np.bincount(group))[group]
    if splits(unit, value) or np.exp(agree.sum() - agree[first].sum()) >= _REPLAYED:
        warning = (
            f"A scene is one draw, so its repeats are averaged, on {len(np.unique(table.scene)):,}"
            " scenes. If each had its own, add --column scene="
        )
        return replace(table, warnings=(*table.warnings, warning))
    warning = (
        f"Every repeat of a scene gave exactly the same score, so only {len(first):,} of the"
        f" {len(table):,} rollouts count. The rest are replays."
    )
    return replace(table.take(first), doubts=table.doubts, warnings=(*table.warnings, warning))


def _without_unknown(every: Rollouts) -> Rollouts:
    """A rollout that has no score or crashed is left out, with the doubt that it was a failure."""
    crashed = np.zeros(len(every), bool) if every.crashed is None else every.crashed
    unknown = np.isnan(every.score) | (crashed & (every.score < 1))
    empty = every.settings.get("empty")
    failed = replace(every, score=np.nan_to_num(every.score))
    if empty == "fail" or not unknown.any():
        return failed
    sizes, counts = np.bincount(every.policy), np.bincount(every.policy, unknown).astype(int)
    shares = [f"{n:,} of {every.policies[i]}'s {sizes[i]:,}" for i, n in enumerate(counts) if n]
    causes = np.unique(np.where(crashed[unknown], "crashed", "have no score"))
    cause = f"{' and '.join(shares[:5])} rollouts {' or '.join(causes)}."
    marks_only_successes = (every.score[~unknown] == 1).all() and not crashed[unknown].any()
    if unknown.all() or (marks_only_successes and unknown.mean() > 0.15 and not empty):
        raise TableError(f"{cause} {_REMEDY}")
    kept = (counts < sizes)[every.policy]  # a policy with no score at all is in neither table
    policies, policy = in_use(every.policies, every.policy[kept])
    failed = replace(failed.take(kept), policies=policies, policy=policy)
    doubts = () if empty else (Doubt(cause=cause, remedy=_REMEDY, table=failed),)
    return replace(failed.take(~unknown[kept]), doubts=doubts)


def _finished_rounds(every: Rollouts) -> Rollouts:
    """An experiment's doubts are its crashes, and changes made after names were seen."""
    table, doubts = _whole_rounds(every, ~np.isnan(every.score)), []
    original = every.score if every.original_score is None else every.original_score
    changed = ~np.isclose(every.score, original, rtol=0, atol=0, equal_nan=True)
    if count := len(np.unique(np.asarray(every.scene)[changed])):
        rounds = "1 round was" if count == 1 else f"{count:,} rounds were"
        cause = f"{rounds} voided, restored or corrected after the names could be seen."
        remedy = "It must hold both with and without those changes."
        before = _whole_rounds(replace(every, score=original), ~np.isnan(original))
        doubts.append(Doubt(cause=cause, remedy=remedy, table=before))
    if table.crashed is not None and table.crashed.any():
        counts = np.bincount(table.policy[table.crashed])
        crashes = " and ".join(f"{n:,} of {table.policies[i]}'s" for i, n in enumerate(counts) if n)
        remedy = "It must hold both with those as failures and without their rounds."
        without = _whole_rounds(table, ~table.crashed)
        doubts.append(Doubt(cause=f"{crashes} rollouts crashed.", remedy=remedy, table=without))
    return replace(table, doubts=tuple(doubts))


def _whole_rounds(table: Rollouts, kept: Mask) -> Rollouts:
    """Drop each round that has a row which is not kept, and shorten its cycle to match."""
    if kept.all() or table.scene is None or table.cycle is None or table.cycle_rounds is None:
        return table
    dropped, first = np.unique(table.scene[~kept], return_index=True)
    cycles, cycle = np.unique(table.cycle, return_inverse=True)
    sizes = table.cycle_rounds - np.bincount(cycle[~kept][first], minlength=len(cycles))[cycle]
    emptied = np.unique(table.cycle[sizes <= 0])
    renumbered = table.cycle - np.searchsorted(emptied, table.cycle)
    return replace(table, cycle=renumbered, cycle_rounds=sizes).take(~np.isin(table.scene, dropped))


def _labels(texts: Any) -> Labels:
    """In the order in which people count: P2 before P10."""
    codes, found = pd.factorize(np.array(texts, object) if isinstance(texts, list) else texts)
    names = sorted(sorted(filter(None, found)), key=_NATURAL)
    place = {name: code for code, name in enumerate(names)}
    return Labels(names, np.array([place.get(name, -1) for name in (*found, None)], np.intp)[codes])
