"""The rollouts of all the files as one table: their policies, tasks, conditions and scenes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from natsort import index_natsorted

from robot_arena.sheets import limits
from robot_arena.sheets.cells import Column, clean_text, merge_names, name_key
from robot_arena.sheets.headers import listed, quoted
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts.fields import POLICY_NAMES, is_one_of
from robot_arena.sheets.rollouts.parts import SPARE
from robot_arena.sheets.rollouts.rows import rows_named
from robot_arena.sheets.rollouts.scenes import scenes_of, without_replays
from robot_arena.sheets.rollouts.sources import Part, without_shards
from robot_arena.sheets.rollouts.table import Doubt, Labels, Rollouts, group_numbers, occurrences
from robot_arena.sheets.tables import TableError, in_use

_REMEDY = "Add --empty fail if they are failures, or --empty skip if they do not count."
_MOST_VALUES = 30
"""Of a condition that --by does not name."""
_RIG = ("embodiment", "max_steps", "domain", "robot")


def joined(parts: Sequence[Part], options: ReadOptions, warnings: list[str]) -> Rollouts:
    parts = without_shards([part for part in parts if len(part.frame)], warnings)
    if not parts or all(part.frame["score"].isna().all() for part in parts):
        raise TableError("The table has no rollouts: every score is empty.")
    limits.check_rows(sum(len(part.frame) for part in parts), "The table")
    if len({"task" in part.frame for part in parts}) > 1:
        raise TableError("Only some files name their tasks. Add --column task= for none.")
    used = _used(parts)
    frame = _stacked(parts)
    spare = {
        c.removeprefix(SPARE): _labels(frame[c], warnings) for c in frame if c.startswith(SPARE)
    }
    task = _tasks(frame, used, warnings)
    policy = _labels(frame["policy"], warnings)
    if "policy" not in options.column and not any(part.is_named for part in parts):
        policy = _policies(policy, task, spare, used, parts[0].tool is not None, warnings)
    conditions = _conditions(spare, policy, task, parts, options, warnings)
    setups = {
        name: each.codes
        for name, each in spare.items()
        if _splits(policy, each) and _splits(each, policy)
    }
    scene, field = scenes_of(frame, task.codes, policy.codes, setups)
    if scene is not None and options.column.get("round") == "":
        scene = group_numbers(scene, occurrences(scene, policy.codes))
    if scene is not None and "round" in frame and frame["round"].dtype.kind == "f":
        order = pd.factorize(frame["round"], sort=True)[0]  # the order of play, however sorted
        scene = (
            order
            if order.min() == 0 and group_numbers(order, scene).max() == scene.max() == order.max()
            else scene
        )
    unit = next((name for name in ("seconds", "steps") if name in frame), None)
    headers = dict.fromkeys(c.name for part in parts for c in part.grid.columns if c.name)
    taken = {*conditions, *(header for each in used.values() for header in each)}
    by = ", ".join(used.get(field or "", [field or ""]))
    table = Rollouts(
        policies=tuple(policy.names),
        tasks=tuple(task.names),
        policy=policy.codes,
        task=task.codes,
        score=frame["score"].to_numpy(),
        scene=scene,
        cycle=pd.factorize(frame["cycle"])[0] + 1 if "cycle" in frame and len(parts) == 1 else None,
        time=frame[unit].to_numpy() if unit else None,
        time_unit="steps" if unit == "steps" else "seconds",
        conditions=conditions,
        failure=_labels(frame["failure"], warnings) if "failure" in frame else None,
        crashed=frame["crashed"].to_numpy(),
        ordered=not any("totals" in p.read_as["layout"] or "count" in p.grid for p in parts),
        read_as={
            "layout": "; ".join(dict.fromkeys(part.read_as["layout"] for part in parts)),
            "columns": {name: ", ".join(each) for name, each in used.items()},
            "conditions": list(conditions),
            "unused": [header for header in headers if header not in taken],
            "scenes": f"one for each {by}" if by else "every episode is taken for a new one",
        },
    )
    if parts[0].tool == "LeRobot" and "seed" not in frame and frame["episode"].max() >= 10:
        warnings.append(
            "Nothing in these logs identifies the scenes, so every episode is taken for a new one."
            " If the episodes cycle through fewer starting states, the answer is too sure."
        )
    table = _counted(table, parts, options, warnings)
    if scene is not None and (once := without_replays(table)) is not table:
        warnings.append(
            f"Every repeat of a scene gave exactly the same score, so only {len(once):,} of the"
            f" {len(table):,} rollouts count. The rest are replays."
        )
        table = replace(once, doubts=table.doubts)
    elif table.scene is not None and group_numbers(table.scene, table.policy).max() + 1 < len(
        table
    ):
        warnings.append(
            f"Repeats of one {by} are averaged, since a scene is one draw:"
            f" {len(np.unique(table.scene)):,} scenes in all. If each had a scene of its own, add"
            " --column scene="
        )
    return replace(table, warnings=tuple(dict.fromkeys(warnings)))


def _used(parts: Sequence[Part]) -> dict[str, list[str]]:
    used: dict[str, list[str]] = {}
    for part in parts:
        for field, headers in part.read_as["columns"].items():
            used[field] = list(dict.fromkeys([*used.get(field, ()), *headers]))
    return used


def _stacked(parts: Sequence[Part]) -> pd.DataFrame:
    """With the ids that every file has. A row pairs the policies of its own file only."""
    frames = [part.frame for part in parts]
    if len(frames) == 1:
        return frames[0]
    frame = pd.concat(frames, ignore_index=True)
    ids = ("round", "episode", "seed", "pair")
    frame = frame.drop(columns=[c for c in ids if c in frame and not all(c in f for f in frames)])
    if "pair" in frame:
        frame["pair"] = frame["pair"] * len(frames) + np.repeat(
            range(len(frames)), [*map(len, frames)]
        )
    return frame


def _labels(names: "pd.Series[Any]", warnings: list[str]) -> Labels:
    """One list of names for all the files, sorted as people count."""
    codes, values = pd.factorize(names)
    merged, (places,), said = merge_names(Column("name", list(values), pd.RangeIndex(0)))
    warnings += said
    order = index_natsorted(merged)
    places = np.append(np.argsort(order), -1)[np.append(places, -1)]
    return Labels([merged[at] for at in order], places[codes])


def _splits(groups: Labels, by: Labels) -> bool:
    return bool(group_numbers(groups.codes, by.codes).max() > group_numbers(groups.codes).max())


def _together(first: Labels, second: Labels) -> Labels:
    codes = group_numbers(first.codes, second.codes)
    rows = np.unique(codes, return_index=True)[1]
    one, other = (np.array([*each.names, ""], object)[each.codes[rows]] for each in (first, second))
    return _labels(pd.Series(np.where(one == "", "", one + " " + other)), []).take(codes)


def _tasks(frame: pd.DataFrame, used: dict[str, list[str]], warnings: list[str]) -> Labels:
    """Tasks that share a name are told apart by their suite or their number."""
    found = {c: _labels(frame[c], warnings) for c in ("task", "suite", "task_number") if c in frame}
    task = (
        found.get("task") or found.pop("suite", None) or Labels([""], np.zeros(len(frame), np.intp))
    )
    if (suite := found.get("suite")) and (_splits(task, suite) or "".join(task.names).isdigit()):
        task = _together(suite, task)
    number = found.get("task_number")
    return _together(task, number) if number and _splits(task, number) else task


def _policies(
    policy: Labels,
    task: Labels,
    spare: dict[str, Labels],
    used: dict[str, list[str]],
    from_logs: bool,
    warnings: list[str],
) -> Labels:
    """A `model` may have several `checkpoint`s, but one for each task does not make it several."""
    for header in [header for header in spare if is_one_of(header, POLICY_NAMES)]:
        if not _splits(Labels((), group_numbers(policy.codes, task.codes)), spare[header]):
            continue
        if len(policy.names) == 1 and not from_logs and spare[header].codes.min() >= 0:
            policy, used["policy"] = spare.pop(header), [header]
            continue
        policy = _together(policy, spare.pop(header))
        used.setdefault("policy", []).append(header)
    if "policy_config" in spare and _splits(policy, spare["policy_config"]):
        raise TableError(
            "Two logs of one policy differ in policy_config. Give each its name, as NAME=FILE."
        )
    return policy


def _conditions(
    spare: dict[str, Labels],
    policy: Labels,
    task: Labels,
    parts: Sequence[Part],
    options: ReadOptions,
    warnings: list[str],
) -> dict[str, Labels]:
    conditions = {}
    for header in options.by:
        if not (found := [column for part in parts if (column := part.grid.find(header))]):
            raise parts[0].grid.lacks([f"{quoted(header)} (--by)"])
        conditions[found[0].name] = spare.get(found[0].name, policy)
    for header, each in spare.items():
        if not _splits(policy, each):
            if len(each.names) > 1 and is_one_of(header, _RIG):
                warnings.append(
                    f"The policies were run with a different {header}: {listed(each.names)}."
                )
        elif len(each.names) <= _MOST_VALUES and (_splits(task, each) or _splits(each, task)):
            conditions[header] = each
    return conditions


def _counted(
    table: Rollouts, parts: Sequence[Part], options: ReadOptions, warnings: list[str]
) -> Rollouts:
    """A rollout that has no score or crashed is left out, with the doubt that it was a failure."""
    assert table.crashed is not None
    wanted = (table.policy >= 0) & (table.task >= 0)
    if options.policy:
        keys = [name_key(name) for name in table.policies]
        for name in options.policy:
            if name_key(clean_text(name)) not in keys:
                raise TableError(f"--policy {quoted(name)} is not one of {listed(table.policies)}.")
        wanted &= np.isin(
            table.policy, [keys.index(name_key(clean_text(n))) for n in options.policy]
        )
    unknown = wanted & (np.isnan(table.score) | (table.crashed & (table.score < 1)))
    table = replace(table, score=np.nan_to_num(table.score))
    if options.empty == "fail" or not unknown.any():
        return _compact(table, wanted)
    counts = (
        np.bincount(table.policy[rows], minlength=len(table.policies)) for rows in (unknown, wanted)
    )
    shares = [
        f"{n:,} of {name}'s {of:,}"
        for name, n, of in zip(table.policies, *counts, strict=True)
        if n
    ]
    what = (
        "crashed"
        if table.crashed[unknown].all()
        else "crashed or have no score"
        if table.crashed[unknown].any()
        else "have no score"
    )
    ends = np.cumsum([len(part.frame) for part in parts])
    part, rows = next(
        (p, r) for p, r in zip(parts, np.split(unknown, ends), strict=False) if r.any()
    )
    where = rows_named(part.grid, np.isin(part.grid.rows, part.frame["row"][rows]))
    cause = f"{' and '.join(shares[:5])} rollouts {what}."
    known = wanted & ~unknown
    marks_only_successes = (table.score[known] == 1).all() and what == "have no score"
    if not known.any() or (marks_only_successes and unknown.mean() > 0.15 and not options.empty):
        raise TableError(f"{cause} See {where}. {_REMEDY}")
    warnings.append(f"Left out, since they {what}: {where}.")
    failed = _compact(table, wanted & np.isin(table.policy, table.policy[known]))
    doubts = () if options.empty else (Doubt(cause=cause, remedy=_REMEDY, table=failed),)
    return replace(_compact(table, known), doubts=doubts)


def _compact(table: Rollouts, rows: Any) -> Rollouts:
    """These rows, with only the policies and tasks that they have."""
    if rows.all():
        return table
    table = table.take(rows)
    policies, (policy,) = in_use(table.policies, table.policy)
    tasks, (task,) = in_use(table.tasks, table.task)
    return replace(table, policies=policies, policy=policy, tasks=tasks, task=task)
