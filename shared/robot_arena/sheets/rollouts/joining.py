"""The rollouts of all the files as one table: their policies, tasks, conditions and scenes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from robot_arena.sheets.cells import Column, merge_names, name_key
from robot_arena.sheets.fields import ID_FIELDS, NAME_PARTS, REPEAT, has_word, is_one_of
from robot_arena.sheets.headers import listed, quoted
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts.experiment import CONDITION, every_rollout
from robot_arena.sheets.rollouts.parts import NAMES, Part
from robot_arena.sheets.rollouts.table import Rollouts, group_numbers, occurrences, splits
from robot_arena.sheets.tables import Indices, TableError

_RIG = ("embodiment", "max_steps", "domain", "robot")
_NEW_SCENES = "every episode is taken for a new one"
_MOST_VALUES = 30  # of a condition that --by does not name


def joined(parts: Sequence[Part], options: ReadOptions, warnings: list[str]) -> Rollouts:
    frame, used = _stacked(parts, warnings), _used(parts)
    frame["task"] = _tasks(frame)
    if "policy" not in options.column and not any(part.is_named for part in parts):
        _complete_policies(frame, used, from_logs=parts[0].is_log)
    frame = _wanted(frame, options.policy)
    policy, task = _codes(frame["policy"]), _codes(frame["task"])
    spare = {header: _codes(frame[CONDITION + header]) for header in _spare(frame)}
    conditions = [c.name for part in parts for c in map(part.grid.find, options.by) if c]
    for header, codes in list(spare.items()):
        if not splits(policy, codes):
            if spare.pop(header).max() > 0 and is_one_of(header, _RIG):
                warnings.append(f"The policies were run with a different {header}.")
        elif codes.max() < _MOST_VALUES and (splits(task, codes) or splits(codes, task)):
            conditions.append(header)
    conditions = [name for name in dict.fromkeys(conditions) if CONDITION + name in frame]
    kept = ("policy", "task", "score", "seconds", "steps", "failure")
    columns: dict[str, Any] = {field: frame[field] for field in kept if field in frame}
    columns |= {CONDITION + name: frame[CONDITION + name] for name in conditions}
    columns |= {"cycle": pd.factorize(frame["cycle"])[0] + 1} if "cycle" in frame else {}
    columns["ended"] = pd.Categorical.from_codes(frame["crashed"] - 1, pd.Index(["crashed"]))
    scene, field = _scenes(frame, task, policy, spare)
    scenes = f"one for each {used.get(field, field)}" if field else _NEW_SCENES
    if scene is not None:
        is_own = options.column.get("round") == ""
        columns["round"] = group_numbers(scene, occurrences(scene, policy)) if is_own else scene
        ids = "row" if "pair" in frame else next(filter(None, map(used.get, ID_FIELDS)), "row")
        scenes += "" if field else f", and policies are paired by {ids}"
    taken = {*conditions, *used["policy"].split(", ")}
    taken.update(c.name for part in parts for each in part.layout.columns.values() for c in each)
    headers = dict.fromkeys(column.name for part in parts for column in part.grid.columns)
    read_as = {
        "layout": "; ".join(dict.fromkeys(part.layout.name for part in parts)),
        "columns": used,
        "conditions": conditions,
        "unused": [header for header in headers if header and header not in taken],
        "scenes": scenes,
    }
    return every_rollout(
        columns | {"empty": [options.empty]},
        read_as=read_as,
        ordered=all(part.layout.cells == "scores" and "count" not in part.grid for part in parts),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _stacked(parts: Sequence[Part], warnings: list[str]) -> pd.DataFrame:
    """With the ids that every file has, and one spelling of each name."""
    frames = [part.frame.assign(**part.labels) for part in parts]
    if len({"task" in frame for frame in frames}) > 1:
        raise TableError("Only some files name their tasks. Add --column task= for none.")
    frame = pd.concat(frames, keys=range(len(frames)))
    for field in frame.columns:
        if field in (*ID_FIELDS, "pair", "cycle") and not all(field in each for each in frames):
            del frame[field]
        elif field == "pair":  # a row pairs the policies of its own file only
            frame["pair"] = frame["pair"] * len(frames) + frame.index.get_level_values(0)
        elif field.startswith((*NAMES, CONDITION)):
            codes, values = pd.factorize(frame[field])
            names, (places,) = merge_names(warnings, Column(field, [*values, ""], pd.RangeIndex(0)))
            frame[field] = pd.Categorical.from_codes(places[codes], pd.Index(names))
    return frame.reset_index(drop=True)


def _used(parts: Sequence[Part]) -> dict[str, str]:
    """Where each field came from."""
    used: defaultdict[str, list[str]] = defaultdict(list)
    for part in parts:
        found = {field: [c.name for c in each] for field, each in part.layout.columns.items()}
        found |= {field: ["the file"] for field in part.labels if field in NAMES}
        for field, headers in ({"policy": ["the headers"]} | found).items():
            used[field] += headers
    return {field: ", ".join(dict.fromkeys(headers)) for field, headers in used.items()}


def _tasks(frame: pd.DataFrame) -> Any:
    """Tasks that share a name are told apart by their suite or their number."""
    if "task" not in frame:
        return frame.get("suite", pd.Series("", frame.index, "category"))
    task = frame["task"]
    are_numbers = "".join(task.cat.categories).isdigit()
    if "suite" in frame and (are_numbers or splits(_codes(task), _codes(frame["suite"]))):
        task = _together(frame["suite"], task)
    number = frame.get("task_number", task)
    is_finer = splits(_codes(task), _codes(number)) and splits(_codes(number))
    return _together(task, number) if is_finer else task


def _complete_policies(frame: pd.DataFrame, used: dict[str, str], *, from_logs: bool) -> None:
    """A `model` may have several `checkpoint`s, but one for each task does not make it several."""
    for header in _spare(frame):
        policy, own = frame["policy"], frame[CONDITION + header]
        groups = group_numbers(_codes(policy), _codes(frame["task"]))
        if is_one_of(header, NAME_PARTS) and splits(groups, _codes(own)):
            is_whole = policy.nunique() == 1 and not from_logs and own.notna().all()
            frame["policy"] = own if is_whole else _together(policy, own)
            used["policy"] = header if is_whole else f"{used['policy']}, {header}"
        elif header == "policy_config" and splits(_codes(policy), _codes(own)):
            raise TableError("Logs of one policy differ in policy_config. Name each, as NAME=FILE.")


def _wanted(frame: pd.DataFrame, policies: Sequence[str]) -> pd.DataFrame:
    names = {name_key(name): name for name in frame["policy"].cat.categories}
    if unknown := [name for name in policies if name_key(name.strip()) not in names]:
        raise TableError(f"--policy {quoted(unknown[0])} is not one of {listed(names.values())}.")
    wanted = [names[name_key(name.strip())] for name in policies or names]
    keep = frame["policy"].isin(wanted) & frame["task"].notna()  # a row with no score may lack both
    if frame["score"][keep].isna().all():
        raise TableError("The table has no rollouts: every score is empty.")
    return frame if keep.all() else frame[keep]


def _scenes(
    frame: pd.DataFrame, task: Indices, policy: Indices, spare: Mapping[str, Indices]
) -> tuple[Indices | None, str]:
    """Each rollout's scene, and the field that tells it. `spare` are conditions, such as objects.

    A named scene comes first. Of the others, the one that repeats is the scene, and if several
    do, the one with most values.
    """

    def repeats(*codes: Indices) -> bool:
        return splits(group_numbers(policy, *codes))

    pair = group_numbers(frame["pair"].to_numpy(np.intp)) if "pair" in frame else None
    spare = {name: codes for name, codes in spare.items() if splits(codes, policy)}
    setups = {name: codes for name, codes in spare.items() if not has_word(name, REPEAT)}
    runs = [codes for name, codes in spare.items() if name not in setups]
    found: dict[str, Indices] = {}
    for field in filter(frame.__contains__, ID_FIELDS):
        codes, own = pd.factorize(frame[field])[0], np.arange(len(task)) if pair is None else pair
        scene = group_numbers(task, np.where(codes < 0, codes.max() + 1 + own, codes))
        if scene.max() + 1 == np.count_nonzero(np.bincount(task)):
            continue
        if field == "round":
            # Numbers that are each one scene's give the order of play, however rows are sorted.
            is_order = frame[field].dtype.kind == "f" and codes.min() == 0
            is_order &= codes.max() == scene.max()
            return pd.factorize(frame[field], sort=True)[0] if is_order else scene, field
        # A count may start again for each object, day or file.
        found[field] = group_numbers(scene, *setups.values()) if repeats(scene) else scene
        runs += [codes] if field == "seed" else []
    if setups and runs:  # any column is the scene, if each value was run with each of a few seeds
        scene = group_numbers(task, *setups.values())
        if not repeats(scene, *runs) and scene.max() > group_numbers(task, *runs).max():
            found[", ".join(setups)] = scene
    if repeated := [field for field in found if repeats(found[field])]:
        field = max(repeated, key=lambda field: found[field].max())
        return found[field], field
    pairing = (scene for scene in found.values() if scene.max() + 1 < len(scene))
    return next(pairing, None) if pair is None else pair, ""


def _spare(frame: pd.DataFrame) -> list[str]:
    return [field.removeprefix(CONDITION) for field in frame.columns if field.startswith(CONDITION)]


def _codes(names: Any) -> Any:
    return names.cat.codes.to_numpy(np.intp)


def _together(first: Any, second: Any) -> Any:
    one, other = (each.astype(object).fillna("") for each in (first, second))
    return (one + " " + other).str.strip().where(one != "").astype("category")
