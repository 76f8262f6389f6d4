"""The rollouts of all the files as one table: their policies, tasks, conditions and scenes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted

from robot_arena.sheets.cells import Column, merge_names, name_key
from robot_arena.sheets.headers import listed, quoted
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts.fields import ID_FIELDS, NAME_PARTS, is_one_of
from robot_arena.sheets.rollouts.parts import NAMES, SPARE, Part
from robot_arena.sheets.rollouts.scenes import scenes_of, splits, without_replays
from robot_arena.sheets.rollouts.table import Doubt, Labels, Rollouts, group_numbers, occurrences
from robot_arena.sheets.tables import TableError

_REMEDY = "Add --empty fail if they are failures, or --empty skip if they do not count."
_RIG = ("embodiment", "max_steps", "domain", "robot")
_MOST_VALUES = 30
"""Of a condition that --by does not name."""


def joined(parts: Sequence[Part], options: ReadOptions, warnings: list[str]) -> Rollouts:
    """A rollout that has no score or crashed is left out, with the doubt that it was a failure."""
    frame, used = _stacked(parts, warnings), _used(parts)
    frame["task"] = _tasks(frame)
    if "policy" not in options.column and not any(part.is_named for part in parts):
        _complete_policies(frame, used, from_logs=parts[0].tool is not None)
    frame = _wanted(frame, options.policy)
    policy, task = _codes(frame["policy"]), _codes(frame["task"])
    spare = {c.removeprefix(SPARE): _codes(frame[c]) for c in _spare(frame)}
    conditions = [c.name for part in parts for c in map(part.grid.find, options.by) if c]
    for header, codes in list(spare.items()):
        if not splits(policy, codes):
            if spare.pop(header).max() > 0 and is_one_of(header, _RIG):
                warnings.append(f"The policies were run with a different {header}.")
        elif codes.max() < _MOST_VALUES and (splits(task, codes) or splits(codes, task)):
            conditions.append(header)
    scene, field = scenes_of(frame, task, policy, spare)
    if scene is not None:
        is_own = options.column.get("round") == ""
        frame["scene"] = group_numbers(scene, occurrences(scene, policy)) if is_own else scene
    table = _table(frame, conditions) if options.empty == "fail" else None
    table = table or _without_unknown(frame, conditions, is_settled=options.empty == "skip")
    by = used.get(field or "", field)
    scenes = f"one for each {by}" if by else "every episode is taken for a new one"
    if not by and scene is not None:
        ids = next(filter(None, map(used.get, ID_FIELDS)), "row")
        scenes += f", and policies are paired by {'row' if 'pair' in frame else ids}"
    if table.scene is not None and splits(group_numbers(table.scene, table.policy)):
        once = without_replays(table)
        warnings.append(
            f"Every repeat of a scene gave exactly the same score, so only {len(once):,} of the"
            f" {len(table):,} rollouts count. The rest are replays."
            if len(once) < len(table)
            else f"A scene is one draw, so repeats of one {by} are averaged, on"
            f" {len(np.unique(table.scene)):,} scenes. If each had its own, add --column scene="
        )
        table = replace(once, doubts=table.doubts)
    taken = {*conditions, *(header for part in parts for header in part.layout.headers)}
    taken.update(used["policy"].split(", "))
    headers = dict.fromkeys(column.name for part in parts for column in part.grid.columns)
    read_as = {
        "layout": "; ".join(dict.fromkeys(part.layout.name for part in parts)),
        "columns": used,
        "conditions": list(table.conditions),
        "unused": [header for header in headers if header and header not in taken],
        "scenes": scenes,
    }
    ordered = all(part.layout.cells == "scores" and "count" not in part.grid for part in parts)
    return replace(table, read_as=read_as, ordered=ordered, warnings=(*dict.fromkeys(warnings),))


def _stacked(parts: Sequence[Part], warnings: list[str]) -> pd.DataFrame:
    """With the ids that every file has, and one spelling of each name."""
    frames = [part.frame.assign(**part.labels) for part in parts]
    if len({"task" in frame for frame in frames}) > 1:
        raise TableError("Only some files name their tasks. Add --column task= for none.")
    frame = pd.concat(frames, ignore_index=True)
    for field in (*ID_FIELDS, "pair", "cycle"):
        if field in frame and not all(field in each for each in frames):
            del frame[field]
    if "pair" in frame:  # a row pairs the policies of its own file only
        file = np.arange(len(frames)).repeat([len(each) for each in frames])
        frame["pair"] = frame["pair"] * len(frames) + file
    for field in (*filter(frame.__contains__, NAMES), *_spare(frame)):
        codes, values = pd.factorize(frame[field])
        names, (places,), merged = merge_names(Column(field, list(values), pd.RangeIndex(0)))
        frame[field] = _sorted(np.append(places, -1)[codes], names)
        warnings += merged
    return frame


def _used(parts: Sequence[Part]) -> dict[str, str]:
    """Where each field came from."""
    used: dict[str, dict[str, None]] = {}
    for part in parts:
        found = {field: [c.name for c in each] for field, each in part.layout.columns.items()}
        found |= {field: ["the file"] for field in part.labels if field in NAMES}
        for field, headers in found.items():
            used.setdefault(field, {}).update(dict.fromkeys(headers))
    policy = ", ".join(used.pop("policy_a", {}) | used.pop("policy_b", {})) or "the headers"
    return {"policy": policy} | {field: ", ".join(each) for field, each in used.items()}


def _tasks(frame: pd.DataFrame) -> Any:
    """Tasks that share a name are told apart by their suite or their number."""
    if "task" not in frame:
        return frame.get("suite", _sorted(np.zeros(len(frame), np.intp), [""]))
    task = frame["task"]
    are_numbers = "".join(task.cat.categories).isdigit()
    if "suite" in frame and (are_numbers or splits(_codes(task), _codes(frame["suite"]))):
        task = _together(frame["suite"], task)
    number = frame.get("task_number", task)
    is_finer = splits(_codes(task), _codes(number)) and splits(_codes(number))
    return _together(task, number) if is_finer else task


def _complete_policies(frame: pd.DataFrame, used: dict[str, str], *, from_logs: bool) -> None:
    """A `model` may have several `checkpoint`s, but one for each task does not make it several."""
    for field in _spare(frame):
        header, policy = field.removeprefix(SPARE), frame["policy"]
        groups = group_numbers(_codes(policy), _codes(frame["task"]))
        if is_one_of(header, NAME_PARTS) and splits(groups, _codes(frame[field])):
            is_whole = policy.nunique() == 1 and not from_logs and frame[field].notna().all()
            frame["policy"] = frame.pop(field) if is_whole else _together(policy, frame.pop(field))
            used["policy"] = header if is_whole else f"{used['policy']}, {header}"
        elif header == "policy_config" and splits(_codes(policy), _codes(frame[field])):
            raise TableError("Logs of one policy differ in policy_config. Name each, as NAME=FILE.")


def _wanted(frame: pd.DataFrame, policies: Sequence[str]) -> pd.DataFrame:
    keep = frame["policy"].notna() & frame["task"].notna()  # only a row with no score may lack them
    names = {name_key(name): name for name in frame["policy"].cat.categories}
    if unknown := [name for name in policies if name_key(name.strip()) not in names]:
        raise TableError(f"--policy {quoted(unknown[0])} is not one of {listed(names.values())}.")
    if policies:
        keep &= frame["policy"].isin([names[name_key(name.strip())] for name in policies])
    if frame["score"][keep].isna().all():
        raise TableError("The table has no rollouts: every score is empty.")
    return frame if keep.all() else frame[keep].copy()


def _without_unknown(frame: pd.DataFrame, conditions: list[str], *, is_settled: bool) -> Rollouts:
    if not (unknown := frame["unknown"]).any():
        return _table(frame, conditions)
    known, crashed = frame[~unknown], frame["crashed"][unknown]
    counts = unknown.groupby(frame["policy"], observed=True).agg(["sum", "size"]).query("sum > 0")
    shares = [f"{count:,} of {name}'s {size:,}" for name, count, size in counts.itertuples()]
    causes = ["crashed"] * bool(crashed.any()) + ["have no score"] * (not crashed.all())
    cause = f"{' and '.join(shares[:5])} rollouts {' or '.join(causes)}."
    marks_only_successes = (known["score"] == 1).all() and not crashed.any()
    if known.empty or (marks_only_successes and unknown.mean() > 0.15 and not is_settled):
        raise TableError(f"{cause} {_REMEDY}")
    failed = _table(frame[frame["policy"].isin(known["policy"].unique())], conditions)
    doubts = () if is_settled else (Doubt(cause=cause, remedy=_REMEDY, table=failed),)
    return replace(_table(known, conditions), doubts=doubts)


def _table(frame: pd.DataFrame, conditions: Sequence[str]) -> Rollouts:
    def labels(field: str) -> Labels:
        used = np.bincount(_codes(frame[field]) + 1, minlength=1)[1:] > 0
        names = frame[field].cat.categories[np.flatnonzero(used)]
        return Labels(tuple(names), np.append(used.cumsum() - 1, -1)[_codes(frame[field])])

    policy, task = labels("policy"), labels("task")
    unit = "steps" if "steps" in frame and "seconds" not in frame else "seconds"
    return Rollouts(
        policies=tuple(policy.names),
        tasks=tuple(task.names),
        policy=policy.codes,
        task=task.codes,
        score=np.nan_to_num(frame["score"].to_numpy()),
        scene=frame["scene"].to_numpy() if "scene" in frame else None,
        cycle=pd.factorize(frame["cycle"])[0] + 1 if "cycle" in frame else None,
        time=frame[unit].to_numpy() if unit in frame else None,
        time_unit="steps" if unit == "steps" else "seconds",
        conditions={
            header.removeprefix("condition."): labels(SPARE + header)
            for header in conditions
            if SPARE + header in frame
        },
        failure=labels("failure") if "failure" in frame else None,
        crashed=frame["crashed"].to_numpy(),
    )


def _spare(frame: pd.DataFrame) -> list[str]:
    return [field for field in frame.columns if field.startswith(SPARE)]


def _codes(names: Any) -> Any:
    return pd.Series(names).cat.codes.to_numpy(np.intp)


def _sorted(codes: Any, names: Any) -> Any:
    """As people count: P2 before P10."""
    return pd.Categorical.from_codes(codes, pd.Index(names)).reorder_categories(natsorted(names))


def _together(first: Any, second: Any) -> Any:
    one, other = (pd.Series(each).astype(object).fillna("") for each in (first, second))
    return pd.Series(_sorted(*pd.factorize((one + " " + other).str.strip().where(one != ""))))
