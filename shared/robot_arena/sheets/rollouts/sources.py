"""The files that are read together, and what their paths say about their rollouts."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import pandas as pd

from robot_arena.sheets.fields import ACTION, REPEAT, has_word, words_of
from robot_arena.sheets.headers import header_key, listed
from robot_arena.sheets.rollouts.experiment import CONDITION
from robot_arena.sheets.rollouts.parts import Part
from robot_arena.sheets.tables import TableError

FilePath = str | os.PathLike[str]
Sources = FilePath | pd.DataFrame | Mapping[str, Any] | Sequence[FilePath]
"""A table, or files. A file may be named for its policy, as `NAME=FILE` or in a dict."""

PLACE = re.compile(r"path\d*")
"""What --column also takes for a header: the places in which the files' paths differ."""
_STEP = re.compile(r"(?:step|ckpt|checkpoint|epoch|iter)?[\W\d_]+k?|last|best|final", re.IGNORECASE)


def files_of(table: Sources) -> list[tuple[str | None, Any]]:
    """Each file or table, with the policy that it was given."""
    table = [table] if isinstance(table, str | os.PathLike) else table
    if isinstance(table, list | tuple) and table and all(map(_is_path, table)):
        files = [_named(each) for each in table]
    elif isinstance(table, Mapping) and table and all(map(_is_path, table.values())):
        files = [(str(name), Path(path)) for name, path in table.items()]
    else:
        return [(None, table)]
    real = pd.Index([os.path.realpath(path) for _, path in files])
    if real.has_duplicates:
        twice = files[real.duplicated().argmax()][1]
        raise TableError(f"{twice} is named twice, so its rollouts would count twice.")
    return files


def path_parts(file: Any, usual_name: str) -> tuple[str, ...]:
    path = Path(os.path.normpath(file.absolute()) if isinstance(file, Path) else "")
    stem = Path(path.name.removesuffix(".gz")).stem.removesuffix("_aggregate")
    return (*path.parent.parts, "" if header_key(stem) == header_key(usual_name) else stem)


def label_by_path(parts: Sequence[Part], given: Mapping[str, str]) -> None:
    """Give each part a policy if it has none, and a task or a condition if its path holds one."""
    given = {field: header for field, header in given.items() if PLACE.fullmatch(header)}
    free = [part for part in parts if not part.is_named]
    if len(free) > 1 and all("policy" in part.frame and not part.is_log for part in free):
        policies = {name for part in free for name in part.frame["policy"].unique()}
        if len(policies) == 1 and not _are_apart(free, range(len(free))):
            for part in free:  # one checkpoint, run in several ways
                del part.frame["policy"]
    unnamed = [part for part in free if "policy" not in part.frame or "policy" in given]
    for group in filter(None, (unnamed, [part for part in free if part not in unnamed])):
        levels = _levels([part.path for part in group])
        untold = {level: names for level, names in levels.items() if level not in given.values()}
        roles = _roles(untold, group) if group is unnamed and "policy" not in given else {}
        for field, level in given.items():
            if level not in (*levels, "path"):
                raise TableError(f"--column: the paths differ only in {listed(levels)}.")
            roles |= dict.fromkeys(levels if level == "path" else [level], field)
        for at, part in enumerate(group):
            for level, names in levels.items():
                field = roles.get(level, CONDITION + ("run" if _are_runs(names) else "file"))
                part.labels[field] = "/".join(filter(None, (part.labels.get(field), names[at])))
    for part in parts:
        if part in unnamed:
            part.labels.setdefault("policy", next(filter(None, part.path[::-1]), "policy"))
        if "task" in part.labels and "task" in part.frame:
            part.labels["suite"] = part.labels.pop("task")


def without_shards(parts: Sequence[Part], warnings: list[str]) -> list[Part]:
    """A file that merges others, given beside them, would count their rollouts twice."""
    groups: dict[object, list[Part]] = {}
    for part in parts:
        groups.setdefault(tuple(map(part.labels.get, ("policy", "task"))), []).append(part)
    shards = {}
    for group in (group for group in groups.values() if len({len(p.grid) for p in group}) > 1):
        rows = {
            p: set(zip(*(map(str, c.cells) for c in p.grid.columns), strict=True)) for p in group
        }
        for shard, whole in permutations(group, 2):
            if len(rows[whole]) == len(whole.grid) and rows[shard] < rows[whole]:
                shards[shard] = whole
    if shards:
        names = listed(dict.fromkeys(shard.grid.name for shard in shards))
        warnings.append(f"Left out, since another file has all their rows: {names}.")
    return [part for part in parts if part not in shards]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _named(file: FilePath) -> tuple[str | None, Path]:
    """Training runs have folders such as `lr=0.1`, so a path that exists is never split."""
    text = os.fspath(file)
    if not os.path.lexists(text):
        for at in (at for at, character in enumerate(text) if character == "=" and at):
            if os.path.lexists(path := Path(text[at + 1 :]).expanduser()):
                return text[:at], path
    return None, Path(text)


def _levels(paths: Sequence[tuple[str, ...]]) -> dict[str, Sequence[str]]:
    """The places in which the paths differ, outermost first, with each file's name there."""
    paths = [tuple(filter(None, path)) for path in paths]
    if len(set(map(len, paths))) > 1:
        start = len(Path(os.path.commonpath([Path(*path) for path in paths])).parts)
        paths = [("/".join(path[start:]) or path[-1],) for path in paths]
    differing = [names for names in zip(*paths, strict=True) if len(set(names)) > 1]
    return {f"path{at}": names for at, names in enumerate(differing, 1)}


def _roles(levels: Mapping[str, Sequence[str]], parts: Sequence[Part]) -> dict[str, str]:
    """Which places in the paths name the policy, and which the task."""
    stems = tuple(part.path[-1] for part in parts)
    roles = {}
    for level, names in levels.items():
        words = [set(words_of(name)) for name in set(names)]
        own = [" ".join(each - set.intersection(*words)) for each in words]
        if len(own) < len(names) and 2 * sum(has_word(each, ACTION) for each in own) >= len(own):
            roles[level] = "task"
        elif not _are_runs(names) and not _are_apart(parts, names):
            roles[level] = "policy"
    policy = [level for level, role in roles.items() if role == "policy"]
    if not policy or (len(set(stems)) == len(parts) and levels[policy[-1]] == stems):
        return dict.fromkeys(policy[-1:] or levels, "policy")
    worded = [level for level in policy if not all(map(_STEP.fullmatch, levels[level]))]
    crossed = len(set(zip(*(levels[level] for level in worded), strict=True)))
    if worded and crossed > max(len(set(levels[level])) for level in worded):
        places = "; ".join(f"{level} is {listed(dict.fromkeys(levels[level]))}" for level in worded)
        raise TableError(
            f"The paths differ in more than one place: {places}. Say which is which, such as"
            f" --column policy={worded[0]} --column task={worded[1]}. If each file is a policy of"
            " its own, add --column policy=path"
        )
    return roles


def _are_runs(names: Sequence[str]) -> bool:
    return all(REPEAT.fullmatch(header_key(name)) for name in names)


def _are_apart(parts: Sequence[Part], names: Sequence[object]) -> bool:
    """Whether files of different names have no task in common, as suites have not."""
    if not all("task" in part.frame for part in parts):
        return False
    tasks = (part.frame["task"].unique() for part in parts)
    own = {(name, task) for name, each in zip(names, tasks, strict=True) for task in each}
    return len(own) == len({task for _, task in own})
