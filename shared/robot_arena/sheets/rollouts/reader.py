"""From files in any layout to `Rollouts`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robot_arena.sheets import layouts, limits
from robot_arena.sheets.cells import Column, clean_text, merge_names, name_key
from robot_arena.sheets.files import read_document, read_grid
from robot_arena.sheets.grid import Grid, grid_of_columns
from robot_arena.sheets.headers import Fields, header_key, listed, quoted
from robot_arena.sheets.numbers import number
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts import wide
from robot_arena.sheets.rollouts.fields import (
    CODING,
    FIELDS,
    OTHER_FIELD_NAMES,
    OUTCOME,
    is_one_of,
)
from robot_arena.sheets.rollouts.logs import Log, read_log
from robot_arena.sheets.rollouts.long import lists_trials, name_columns, read_long
from robot_arena.sheets.rollouts.parts import Labels, Part, counted_rows
from robot_arena.sheets.rollouts.scenes import scenes_of
from robot_arena.sheets.rollouts.scores import RolloutOptions, texts_of
from robot_arena.sheets.rollouts.table import Rollouts, group_numbers
from robot_arena.sheets.tables import Indices, SeveralSheetsError, TableError

FilePath = str | os.PathLike[str]
Sources = FilePath | pd.DataFrame | Mapping[str, Any] | Sequence[FilePath]
"""A table, or files. A file may be named for its policy, as `NAME=FILE` or in a dict."""

_ALL_FIELDS = {**wide.SIDE_FIELDS, **FIELDS}
_NO_OPTIONS = RolloutOptions()


@dataclass(frozen=True, eq=False)
class _Source:
    table: Any
    name: str | None = None
    path: Path | None = None
    log: Log | None = None


def read_rollouts(table: Sources, options: ReadOptions | RolloutOptions = _NO_OPTIONS) -> Rollouts:
    if isinstance(options, ReadOptions):
        options = RolloutOptions(
            read=options, success=options.success, empty=options.empty, policies=options.policy
        )
    given = {OTHER_FIELD_NAMES.get(k.lower(), k.lower()): v for k, v in options.read.column.items()}
    if unknown := [field for field in given if field not in _ALL_FIELDS]:
        raise TableError(f"--column: {quoted(unknown[0])} is not one of {', '.join(_ALL_FIELDS)}.")
    options = replace(options, read=replace(options.read, column=given))
    sources = _sources(table, options.read)
    read: list[tuple[_Source, Part]] = []
    for source in sources:
        try:
            read.append((source, _read_part(source, options, alone=len(sources) == 1)))
        except SeveralSheetsError as error:
            read += _read_sheets(source, options, error)
        except TableError as error:
            if len(sources) == 1:
                raise
            raise TableError(f"{source.path}: {error}") from None
    _name_policies(read)
    return _joined([part for _, part in read], options.policies)


def _read_sheets(
    source: _Source, options: RolloutOptions, several: SeveralSheetsError
) -> Iterator[tuple[_Source, Part]]:
    """A workbook with a sheet for each policy or each task. Only its owner knows which."""
    given = options.read.column
    field = next((f for f in ("policy", "task") if given.get(f, "").lower() == "sheet"), None)
    if field is None:
        raise TableError(
            f"{several} If each is one policy's, add --column policy=sheet; if one task's,"
            " --column task=sheet."
        )
    column = {name: header for name, header in given.items() if name != field}
    for title in several.titles:
        own = replace(options, read=replace(options.read, sheet=title, column=column))
        try:
            part = _read_part(source, own, alone=False)
        except TableError as error:
            raise TableError(f"{source.path}, sheet {quoted(title)}: {error}") from None
        if field == "task":
            part.task = Labels([f"{title} {t}".strip() for t in part.task.values], part.task.codes)
        yield replace(source, name=title) if field == "policy" else source, part


def _sources(table: Sources, options: ReadOptions) -> list[_Source]:
    files: list[tuple[str | None, Path]]
    if isinstance(table, str | os.PathLike):
        files = [_named(table)]
    elif isinstance(table, list | tuple) and all(map(_is_path, table)):
        files = [_named(each) for each in table]
    elif isinstance(table, Mapping) and table and all(map(_is_path, table.values())):
        files = [(str(name), Path(path)) for name, path in table.items()]
    else:
        return [_Source(table)]
    if not files:
        raise TableError("Name at least one file.")
    sources, seen = [], set()
    for name, path in files:
        if (resolved := os.path.realpath(path)) in seen:
            raise TableError(f"{path} is named twice, so its rollouts would count twice.")
        seen.add(resolved)
        sources.append(_Source(path, name, path, read_log(read_document(path, options), path.name)))
    return sources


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


def _read_part(source: _Source, options: RolloutOptions, alone: bool) -> Part:
    warnings = list(source.log.warnings if source.log else ())
    given = options.read.column
    if source.log and source.path:
        grid = grid_of_columns(source.log.columns, source.path.name)
    else:
        grid = read_grid(source.table, _ALL_FIELDS, replace(options.read, column={}))
    if "policy" not in given and not source.log:
        sides = _with_fields(grid, wide.SIDE_FIELDS, options.read)
        if wide.has_sides(sides):
            return wide.read_sides(counted_rows(sides, warnings), options, warnings)
    measure = given.get("score")
    is_header = measure and any(is_one_of(column.header, (measure,)) for column in grid.columns)
    if measure and not is_header and wide.measure_columns(grid.columns, measure):
        options = replace(options, read=replace(options.read, column={**given, "score": ""}))
    grid = counted_rows(_with_scores(grid, options.read), warnings)
    if "policy" in grid or source.log or lists_trials(grid, options):
        return read_long(grid, options, warnings)
    scored = [grid[field] for field in ("score", "successes", "rate") if field in grid]
    weak = not scored or (not measure and is_one_of(scored[0].header, OUTCOME))
    if weak and (named := wide.measure_columns(grid.others(), measure)):
        return wide.read_wide(grid, named, options, warnings)
    if not scored or (weak and _names_other_columns(scored[0], grid)):
        if layouts.layout_of(grid.with_fields(layouts.FIELDS)) == "winner and loser":
            raise TableError(f"{grid.name} has winners and no scores. Use `arena rank` for it.")
        return wide.read_wide(grid, wide.policy_columns(grid, options, warnings), options, warnings)
    if alone and not source.name and "policy" not in given and (names := name_columns(grid)):
        advice = "If it is all one policy's, add --column policy="
        raise grid.missing(["policy"], {"policy": names[0]}, advice)
    return read_long(grid, options, warnings)


def _with_scores(grid: Grid, options: ReadOptions) -> Grid:
    """The grid with its fields, given `Success (1/0)`, or a policy's name above each `success`."""
    names = ("score", *FIELDS["score"])
    headers = [column.name for column in grid.columns if CODING.search(column.name)]
    coded = [header for header in headers if is_one_of(CODING.sub("", header), names)]
    fields = {**FIELDS, "score": (*coded, *FIELDS["score"])}
    grid = _with_fields(grid, fields, options)
    places = grid.fields.get("score", [])
    if len(places) < 2 or not grid.above or "policy" in grid:
        return grid
    columns = list(grid.columns)
    for start, at in zip([0, *(at + 1 for at in places)], places, strict=False):
        above = [text for text in map(clean_text, grid.above[-1][start : at + 1]) if text]
        if not above:
            return grid
        columns[at] = replace(columns[at], header=f"{above[-1]} success")
    return replace(grid, columns=columns, fields={**grid.fields, "score": []})


def _names_other_columns(column: Column, grid: Grid) -> bool:
    """Beside a column for each policy, `result` may say which of them won."""
    headers = {name_key(other.name) for other in grid.others()}
    return not headers.isdisjoint(map(name_key, texts_of(column)))


def _with_fields(grid: Grid, fields: Fields, options: ReadOptions) -> Grid:
    own = {field: header for field, header in options.column.items() if field in fields}
    return grid.with_fields(fields, replace(options, column=own))


def _name_policies(pairs: Sequence[tuple[_Source, Part]]) -> None:
    """Give a policy to each part that has none, or that was given one as NAME=FILE."""
    unnamed = [source for source, part in pairs if not source.name and part.policy is None]
    by_log = [source for source in unnamed if source.log and source.log.policy]
    names = _names_in_logs(by_log) | _names_in_paths([s for s in unnamed if s not in by_log])
    for source, part in pairs:
        if source.name and part.policy and len(np.unique(part.policy.codes)) > 1:
            raise TableError(f"{source.path} has several policies, so it cannot be given one name.")
        if name := source.name or names.get(source):
            part.policy = Labels.same(name, len(part.score))


def _names_in_logs(sources: Sequence[_Source]) -> dict[_Source, str]:
    logs = {source: source.log for source in sources if source.log}
    names = {}
    setups: dict[str, Any] = {}
    for source, log in logs.items():
        checkpoints = {each.checkpoint for each in logs.values() if each.policy == log.policy}
        told_apart = len(checkpoints) > 1 and log.checkpoint
        names[source] = name = f"{log.policy} {log.checkpoint}" if told_apart else str(log.policy)
        if setups.setdefault(name, log.setup) != log.setup:
            raise TableError(
                f"Two logs of {quoted(name)} differ in policy_config. Give each its policy's name,"
                f" as NAME={source.path}"
            )
    return names


def _names_in_paths(sources: Sequence[_Source]) -> dict[_Source, str]:
    """The file's name if that is the policy's, and else the folders in which the paths differ."""
    paths = {s: Path(os.path.normpath(s.path.absolute())) for s in sources if s.path}
    stems = {
        s: Path(p.name.removesuffix(".gz")).stem.removesuffix("_aggregate")
        for s, p in paths.items()
    }
    usual = [s for s in paths if s.log and header_key(stems[s]) == s.log.usual_name]
    repeated = len({stems[s] for s in paths if s not in usual}) < len(paths) - len(usual)
    folders = {s: paths[s].parent.parts for s in (paths if repeated else usual)}
    if len(distinct := set(folders.values())) > 1:
        start = _common_start(distinct)
        end = _common_start(parts[start:][::-1] for parts in distinct)
        stems |= {s: "/".join(p[start : len(p) - end]) or p[-1] for s, p in folders.items()}
    else:
        stems |= {source: parts[-1] for source, parts in folders.items()}
    return {source: stems.get(source) or "policy" for source in sources}


def _common_start(paths: Iterable[tuple[str, ...]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _joined(parts: Sequence[Part], wanted: Sequence[str]) -> Rollouts:
    warnings = [warning for part in parts for warning in part.warnings]
    score = np.concatenate([part.score for part in parts])
    limits.check_rows(len(score), "The table")
    if not len(score):
        raise TableError("The table has no rollouts.")
    policies, policy = _merged([part.policy for part in parts if part.policy], warnings)
    tasks, task = _merged([part.task for part in parts], warnings)
    if "" in tasks and len(tasks) > 1:
        raise TableError(
            "Some files name their tasks and some do not. Add --column task= for none."
        )
    shared = [name for name in parts[0].ids if all(name in part.ids for part in parts)]
    ids = {name: _ids([part.ids[name] for part in parts]) for name in shared}
    if "row" in ids and len(parts) > 1:  # a row pairs the policies of its own file only
        file = np.repeat(np.arange(len(parts)), [len(part.score) for part in parts])
        ids["row"] = group_numbers(file, ids["row"])
    ids = {name: codes for name, codes in ids.items() if codes.max() >= 0}
    scene, unique = scenes_of(ids, task, policy, score, warnings)
    if scene is not None and len(parts) == 1 and "round" in ids:
        scene = _in_round_order(scene, parts[0].ids["round"])
    if len(parts) > 1 and any(part.settings for part in parts):
        raise TableError("An experiment's export cannot be joined with other files.")
    keep: Any = slice(None) if unique is None else unique
    if wanted:
        keep = np.arange(len(score))[keep]
        keep = keep[np.isin(policy[keep], _places(wanted, policies))]
    policies, policy = _in_use(policies, policy[keep])
    tasks, task = _in_use(tasks, task[keep])
    cycle, cycle_rounds = parts[0].cycles if len(parts) == 1 and parts[0].cycles else (None, None)
    return Rollouts(
        policies=policies,
        tasks=tasks,
        policy=policy,
        task=task,
        score=score[keep],
        scene=None if scene is None else scene[keep],
        cycle=None if cycle is None else cycle[keep],
        cycle_rounds=None if cycle_rounds is None else cycle_rounds[keep],
        ordered=all(part.ordered for part in parts),
        settings=parts[0].settings,
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _merged(labels: Sequence[Labels], warnings: list[str]) -> tuple[tuple[str, ...], Indices]:
    """One sorted list of names for several files. A file without names has the empty one."""
    columns = [Column("name", list(each.values), pd.RangeIndex(0)) for each in labels]
    names, places, merged = merge_names(*columns)
    warnings += merged
    codes = np.concatenate([place[each.codes] for place, each in zip(places, labels, strict=True)])
    return _in_use(("", *names), codes + 1)


def _in_use(names: tuple[str, ...], codes: Indices) -> tuple[tuple[str, ...], Indices]:
    used = np.bincount(codes, minlength=len(names)) > 0
    return tuple(names[i] for i in np.flatnonzero(used)), (used.cumsum() - 1)[codes]


def _ids(labels: Sequence[Labels]) -> Indices:
    """Number the ids of several files alike, with -1 for an empty cell."""
    if len(labels) == 1 and isinstance(labels[0].values, np.ndarray):
        return labels[0].codes
    places = {"": -1}

    def place(value: object) -> int:
        text = str(value) if type(value) is int else name_key(clean_text(value))
        return places.setdefault(text.removesuffix(".0"), len(places) - 1)

    return np.concatenate([np.array([*map(place, each.values)])[each.codes] for each in labels])


def _in_round_order(scene: Indices, rounds: Labels) -> Indices:
    """Where each scene has its own round number, that gives the order, however rows are sorted."""
    if scene.max() + 1 != len(rounds.values):
        return scene
    numbers = rounds.values
    if not isinstance(numbers, np.ndarray):
        numbers = np.array([n if type(n) is int else number(n) for n in numbers], float)
    if np.isnan(numbers).any() or group_numbers(scene, rounds.codes).max() != scene.max():
        return scene
    return np.asarray(np.argsort(np.argsort(numbers, kind="stable"))[rounds.codes])


def _places(wanted: Sequence[str], policies: tuple[str, ...]) -> list[int]:
    places = {name_key(name): index for index, name in enumerate(policies)}
    for name in wanted:
        if name_key(clean_text(name)) not in places:
            raise TableError(f"--policy {quoted(name)} is not one of {listed(policies)}.")
    return [places[name_key(clean_text(name))] for name in wanted]
