"""The fields of a comparisons table, and the layouts in which labs keep them."""

from itertools import combinations
from typing import Literal

import numpy as np

from robot_arena.sheets.cells import Column, clean_text, is_missing, name_key
from robot_arena.sheets.files import Table, read_grid
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import Fields, column_flag, header_key, listed
from robot_arena.sheets.numbers import form_of, number
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.preferences import says_sides
from robot_arena.sheets.tables import TableError

Layout = Literal["sides and a verdict", "winner and loser", "wins"]

_NOUNS = ("policy", "model", "checkpoint", "ckpt", "method", "agent")
_POLICY = (
    *(f"{noun}_#" for noun in _NOUNS),
    "policy_#_name",
    "model_#_name",
    "#_policy",
    "#_model",
)
_PROGRESS = ("progress_#", "policy_#_progress", "#_progress", "policy_#_partial_success")
_WINS = ("wins_#", "#_wins", "#_won", "winner_model_#", "policy_#_wins", "model_#_wins")
_A, _B = ("a", "left", "1", "first"), ("b", "right", "2", "second")
_MAYBE_COUNTS = (
    "n", "num", "weight", "times", "repeats", "trials", "ntrials", "total", "votes", "wins",
    "games", "matches", "comparisons",
)  # fmt: skip
_PLACES = (("left", "right"), ("first", "second"))


def _for_side(patterns: tuple[str, ...], sides: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(pattern.replace("#", side) for side in sides for pattern in patterns)


FIELDS: Fields = {
    "policy_a": (*_for_side(_POLICY, _A), "left", "a"),
    "policy_b": (*_for_side(_POLICY, _B), "right", "b"),
    "preference": (
        "winner", "preferred", "preferred_policy", "winning_policy", "winner_policy", "verdict",
        "better", "vote", "choice", "pref", "result", "outcome",
    ),
    "loser": ("losing_policy", "loser_policy", "worse"),
    "wins_a": _for_side(_WINS, _A),
    "wins_b": _for_side(_WINS, _B),
    "ties": ("tie", "draws", "draw", "tied", "is_tie", "is_draw", "winner_tie"),
    "count": ("counts", "frequency", "occurrences", "n_comparisons", "num_comparisons"),
    "progress_a": _for_side(_PROGRESS, _A),
    "progress_b": _for_side(_PROGRESS, _B),
    "winner_progress": ("progress_winner",),
    "loser_progress": ("progress_loser",),
    "organization": ("organisation", "org", "institution", "university", "lab"),
    "evaluator": ("judge", "evaluator_name"),
    "completed_at": ("timestamp", "tstamp", "completion_time", "datetime", "date"),
    "instruction": ("language_instruction", "task", "task_name", "task_description", "prompt"),
    "category": (),
    "feedback": ("longform_feedback",),
    "session_id": (),
    "scene": ("scene_id", "episode", "episode_id", "episode_index", "round", "trial", "seed"),
    "platform": (),
    "status": (),
    "valid": ("is_valid", "valid_session", "valid_trial", "validity", "include", "keep", "counted"),
    "invalid": ("is_invalid", "exclude", "excluded", "discard", "discarded", "void", "voided"),
}  # fmt: skip


def comparisons_grid(table: Table, options: ReadOptions) -> Grid:
    """The table under `FIELDS`. One that holds no comparisons is refused with what would help."""
    grid = _with_nested_sides(read_grid(table, FIELDS, options), options)
    if layout_of(grid) is None:
        raise _unrecognised(grid)
    if not len(grid):
        raise TableError("The table has no comparisons: there are no rows below its header.")
    side = grid.get("policy_a") if "policy_a" not in options.column else None
    if side and header_key(side.header) in ("a", "left") and form_of(side) != "words":
        raise TableError(
            f"{grid.name} has scores under {side.name}, where the names of policies belong. Use"
            f" `arena compare` for it. If they are names, add --column policy_a={side.name}"
        )
    if "count" not in grid and "count" not in options.column and layout_of(grid) != "wins":
        _check_for_counts(grid)
    if side and layout_of(grid) == "sides and a verdict":
        _check_for_places(grid)
    return grid


def layout_of(grid: Grid) -> Layout | None:
    if "policy_a" in grid and "policy_b" in grid:
        if "preference" in grid:
            return "sides and a verdict"
        if "wins_a" in grid and "wins_b" in grid:
            return "wins"
    return "winner and loser" if "preference" in grid and "loser" in grid else None


def _with_nested_sides(grid: Grid, options: ReadOptions) -> Grid:
    """A saved reply of `/api/list_ab_evaluations` has an object for each side, and no status."""
    if layout_of(grid) != "sides and a verdict" or not isinstance(
        grid["policy_a"].cells, np.ndarray
    ):
        return grid
    sides = grid["policy_a"], grid["policy_b"]
    if not any(isinstance(cell, dict) for cell in sides[0].cells[:50]):
        return grid
    columns = [column for column in grid.columns if column not in sides]
    for side in sides:
        for key in ("name", "partial_success"):
            cells = [cell.get(key) if isinstance(cell, dict) else None for cell in side.cells]
            columns.append(Column(f"{side.header}.{key}", cells, grid.rows))
    if "status" not in grid:
        unfinished = ["abandoned" * is_missing(clean_text(c)) for c in grid["preference"].cells]
        columns.append(Column("status", unfinished, grid.rows))
    return Grid(grid.name, columns).with_fields(FIELDS, options)


def _check_for_counts(grid: Grid) -> None:
    """A column such as `n` may count identical trials, or may be anything else."""
    for column in grid.others():
        if header_key(column.header) in _MAYBE_COUNTS:
            found = column.spread([number(value) for value in column.values], np.float64)
            numbers_rows = len(found) > 2 and (np.diff(found) == 1).all()
            if not numbers_rows and (others := (found != 1) & ~np.isnan(found)).any():
                column.refuse(
                    int(np.argmax(others)),
                    "may say how many trials the row stands for. If so, add"
                    f" {column_flag('count', column.name)}; if not, add --column count=",
                )


def _check_for_places(grid: Grid) -> None:
    """A verdict of `left` is not policy A's if another column says who was on the left."""
    verdicts = set(map(name_key, grid["preference"].sample))
    others = {header_key(column.header): column for column in grid.others()}
    for places in (places for places in _PLACES if verdicts.intersection(places)):
        found = [others[key] for key in (*places, "swapped", "flipped") if key in others]
        if set(places) <= others.keys():
            flags = map(column_flag, ("policy_a", "policy_b"), (each.name for each in found))
            advice = f"If these hold the policies, add {' '.join(flags)}."
        else:
            advice = "Write the winner's name instead."
        if found:
            raise TableError(
                f"The verdicts say {' or '.join(places)}, and {listed(c.name for c in found)} may"
                f" say which policy that was. {advice} If {grid['policy_a'].name} always was"
                f" {places[0]}, add {column_flag('policy_a', grid['policy_a'].name)}"
            )


def _unrecognised(grid: Grid) -> TableError:
    """The refusal for absent fields. Two columns that share their names are likely the sides."""
    texts = {column: set(map(name_key, column.sample)) for column in grid.others()[:50]}
    words = [c for c in texts if form_of(c) == "words" and not says_sides(texts[c])]
    sides = max(
        combinations(words, 2), key=lambda two: len(texts[two[0]] & texts[two[1]]), default=()
    )
    guesses = {} if "policy_a" in grid else dict(zip(("policy_a", "policy_b"), sides, strict=False))
    names = {text for column in guesses.values() for text in texts[column]}
    if rest := [column for column in texts if column not in guesses.values()]:
        guesses["preference"] = max(
            reversed(rest), key=lambda c: (says_sides(texts[c]), len(texts[c] - names) <= 3)
        )
    advice = "If it has a row for each rollout or a column for each policy, use `arena compare`."
    return grid.missing(("policy_a", "policy_b", "preference"), guesses, advice)
