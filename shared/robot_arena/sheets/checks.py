"""Refusals for sheets that could be read in two ways, each with the flag that settles it."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from shlex import quote

import numpy as np

from robot_arena.sheets import fields
from robot_arena.sheets.cells import Column, cell_key, number
from robot_arena.sheets.fields import ACTION, ID_FIELDS, has_word, is_one_of
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import column_flag, header_key, listed, quoted
from robot_arena.sheets.numbers import form_of, is_score, yes_or_no
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.preferences import VERDICTS
from robot_arena.sheets.rollouts.table import group_numbers, splits
from robot_arena.sheets.tables import TableError


def no_comparisons(grid: Grid) -> TableError:
    """The refusal for absent fields. Two columns that share their names are likely the sides."""
    texts = {column: set(map(header_key, column.sample)) for column in grid.others()[:50]}
    verdicts = [column for column in texts if texts[column] and texts[column] <= VERDICTS.keys()]
    words = [c for c in texts if form_of(c) == "words" and c not in verdicts]
    sides = max(combinations(words, 2), key=lambda s: len(texts[s[0]] & texts[s[1]]), default=())
    guesses = {} if "policy_a" in grid else dict(zip(("policy_a", "policy_b"), sides, strict=False))
    names = {text for column in guesses.values() for text in texts[column]}
    few = [c for c in texts if c not in guesses.values() and len(texts[c] - names) <= 3]
    guesses |= {"preference": (verdicts or few)[-1]} if verdicts or few else {}
    advice = "If it has a row for each rollout or a column for each policy, use `arena compare`."
    return grid.missing(("policy_a", "policy_b", "preference"), guesses, advice)


def check_comparisons(grid: Grid, options: ReadOptions, *, has_verdicts: bool) -> None:
    if not len(grid):
        raise TableError("The table has no comparisons: there are no rows below its header.")
    side = grid.get("policy_a") if "policy_a" not in options.column else None
    if side and header_key(side.header) in ("a", "left") and form_of(side) != "words":
        raise TableError(
            f"{grid.name} has scores under {side.name}, where the names of policies belong. Use"
            f" `arena compare` for it. If they are names, add --column policy_a={side.name}"
        )
    others = {header_key(column.header): column for column in grid.others() if has_verdicts}
    for column in others.values() if "count" not in grid and "count" not in options.column else ():
        if is_one_of(column.name, fields.MAYBE_COUNTS):
            numbers_rows = len(grid) > 2 and (np.diff(column.numbers) == 1).all()
            column.reject(
                (np.nan_to_num(column.numbers, nan=1) != 1) & (not numbers_rows),
                "may say how many trials the row stands for. If so, add"
                f" {column_flag('count', column.name)}; if not, add --column count=",
            )
    # A verdict of `left` is not policy A's if another column says who was on the left.
    for places in (("left", "right"), ("first", "second")):
        found = [others[key].name for key in (*places, "swapped", "flipped") if key in others]
        if side and found and set(places) & set(map(cell_key, grid["preference"].sample)):
            flags = " ".join(map(column_flag, ("policy_a", "policy_b"), found))
            advice = f"If these hold the policies, add {flags}." if places[1] in others else ""
            raise TableError(
                f"The verdicts say {' or '.join(places)}, and {listed(found)} may say which policy"
                f" that was. {advice or 'Write the name of the winner instead.'} If {side.name}"
                f" always was {places[0]}, add {column_flag('policy_a', side.name)}"
            )


def no_rollouts(grid: Grid) -> TableError:
    """The refusal for a missing policy or score column, with the likeliest ones filled in."""
    if grid.find("loser"):
        return TableError(f"{grid.name} has winners and no scores. Use `arena rank` for it.")

    def likeness(column: Column) -> tuple[bool, ...]:
        in_range = all(is_score(text) and 0 <= (number(text) or 0) <= 1 for text in column.sample)
        named = re.search("succ|score|result|outcome|progress|status", column.name, re.I)
        return in_range and bool(column.sample), bool(named), 1 < len(column.sample) < 8

    guesses, advice = {}, ""
    if spare := grid.others():
        guesses["score"] = score = max(reversed(spare), key=likeness)
        advice = _if_failures(score)
        if likeness(score)[2] and form_of(score) == "words":
            advice = code_advice(alike := [c for c in spare if {*c.sample} == {*score.sample}])
            if len(alike) > 1:  # a column a policy, in codes
                alike[0].reject(alike[0].having(bool), f"is not a score. {advice}")
    if names := [c for c in spare if _may_name_policies(c) and c not in guesses.values()]:
        guesses["policy"] = names[0]
    return grid.missing(["policy", "score"], guesses, advice)


def code_advice(columns: Sequence[Column]) -> str:
    codes = list(dict.fromkeys(text for column in columns for text in column.sample))
    likely = [code for code in codes if yes_or_no(code) and code.lower() != "t"]
    example = ",".join(likely or [min(codes, key=lambda code: cell_key(code)[:1] != "s")])
    return (
        f"The values are {listed(codes)}. Correct the cell, or say which of them mean success,"
        f" such as --success {quote(example[:60])}; the others then count as failures."
    )


def check_policies(grid: Grid, scores: Mapping[str, Column], files: int) -> None:
    """Columns that are unlike the others, or that succeed only in turn, may be no policies."""
    last_key = max((at for f in ("task", *ID_FIELDS) for at in grid.fields.get(f, ())), default=0)
    forms, alike = Counter(map(form_of, scores.values())), list(scores)

    def is_other_form(column: Column) -> bool:
        numbers = set(map(number, column.sample))
        if form_of(column) == "flags":
            return forms["numbers"] > forms["flags"] and len(numbers) == 2 and len(grid) >= 20
        return forms["flags"] > 1 and len(numbers) > 2 and numbers.isdisjoint({0, 1})

    def is_in_words(column: Column) -> bool:
        return not re.search(r"\d", "".join(column.sample))

    for stands_out in (
        _describes_scene,
        is_other_form,
        lambda column: grid.columns.index(column) < last_key,
        lambda column: is_in_words(column) != is_in_words(next(iter(scores.values()))),
    ):
        rest = [name for name in alike if not stands_out(scores[name])]
        alike = rest if len(rest) > 1 else alike
    are_stages = files > 1 and len(grid) >= 10 and are_nested(*scores.values())
    if any(has_word(name, ACTION) for name in scores):
        are_stages |= any(map(_may_name_policies, grid.others()))
    if len(alike) < len(scores) or are_stages:
        chosen = " ".join(f"--policy {quote(name)}" for name in alike[:20])
        last = column_flag("score", list(scores.values())[-1].name)
        raise TableError(
            f"In {grid.name}, {listed(scores)} may not all be policies. Name those that are, such"
            f" as {chosen}. If they are stages of one rollout, add {last}"
        )


def check_rows(
    grid: Grid, score: Column, options: ReadOptions, files: int, *, are_totals: bool
) -> None:
    """For a sheet with one column of scores."""
    if not options.success:
        _check_score(grid, score, options)
    (_check_totals if are_totals else _check_parts)(grid, score, options)
    if files == 1 and "policy" not in grid and "policy" not in options.column:
        is_a_row_a_policy = are_totals and "task" not in grid and len(grid) > 1
        for column in grid.others():
            if column is not score and (is_a_row_a_policy or _may_name_policies(column)):
                advice = "If it is all one policy's, add --column policy="
                raise grid.missing(["policy"], {"policy": column}, advice)


def check_counts(columns: Sequence[Column], rollouts: int) -> None:
    """Refuse whole numbers that fit as well as percentages of so many `rollouts`."""
    values = [number(text) or 0 for column in columns for text in column.sample]
    may_be_either = all(value <= rollouts and value * rollouts % 100 == 0 for value in values)
    if may_be_either and any(values) and rollouts != 100 and "successes" not in columns[0].name:
        raise TableError(
            f"The cells under {quoted(columns[0].name)} may be percentages or successes out of"
            f" {rollouts}. Say which, with --progress-scale 100 or --progress-scale {rollouts}."
        )


def _check_score(grid: Grid, score: Column, options: ReadOptions) -> None:
    is_cost = has_word(score.name, fields.LOWER_IS_BETTER) and form_of(score) != "flags"
    if is_cost and not re.search("succ|score|progress", score.name, re.I):
        raise TableError(
            f"{quoted(score.name)} is no score, since lower is better. If it is a time, write"
            f" {column_flag('seconds', score.name)} in place of --column score."
        )
    if advice := _if_failures(score):
        raise TableError(f"A yes under {quoted(score.name)} would count as a success. {advice}")
    if "score" not in options.column and is_one_of(score.name, ["code"]) and "0" in score.sample:
        advice = "Say which code is, with --success 0 or --success 1."
        score.reject(score.numbers >= 0, f"may be an exit code, where 0 is success. {advice}")


def _if_failures(score: Column) -> str:
    """The advice for a column in which yes means that the rollout failed."""
    says_success = re.search("succ|pass", f"{score.name} {score.sample}", re.I)
    if says_success or "fail" not in score.name.lower() or form_of(score) != "flags":
        return ""
    no = next((text for text in score.sample if yes_or_no(text) is False), "0")
    return f"Since it marks failures, also add --success {no}."


def _check_parts(grid: Grid, score: Column, options: ReadOptions) -> None:
    """Refuse a sheet that gives one rollout several rows, by step, stage or metric."""
    told = [*map(grid.find, (*options.by, *filter(None, options.column.values())))]
    keys = [grid[field] for field in ("policy", "task", *ID_FIELDS) if field in grid]
    for column in grid.columns if any(map(grid.get, ID_FIELDS)) else ():
        kind = re.sub("idx$|index$", "", fields.plain_key(column.name))
        is_frame = kind in ("frame", "timestep", "step", "t")
        is_part = kind in ("stage", "subtask", "phase", "metric")
        if not (is_frame or is_part) or column in told or len(column.sample) < 2:
            continue
        goes_on = np.diff(group_numbers(*(key.codes for key in keys if key is not column))) == 0
        problem = f"{grid.name} has a row for each {column.name} of an episode."
        flag = f"If each row is a rollout of its own, add --by {quote(column.name)}"
        if is_frame and (goes_on & (np.diff(column.numbers) == 1)).mean() > 0.8:
            raise TableError(f"{problem} Keep one row for each episode, with its result. {flag}")
        # A stage succeeds only after the one before it, which tasks of their own would not.
        rises = np.diff(score.each(yes_or_no, bool) * 1)[goes_on & (np.diff(column.codes) != 0)]
        if kind == "metric" or (is_part and len(rises) >= 10 and rises.max() <= 0):
            chosen = max(column.sample[::-1], key=lambda text: "success" in text.lower())
            where = quote(f"{column.name}={chosen}")
            raise TableError(f"{problem} Choose one, such as --where {where}. {flag}")


def _check_totals(grid: Grid, score: Column, options: ReadOptions) -> None:
    """Refuse totals that would count some rollouts many times, or not at all."""
    size, failures = grid.get("rollouts"), grid.get("failures")
    if size and len(size.sample) > 5 and size.sample[0] == "1" and counts_rows(size):
        raise TableError(
            f"{quoted(size.name)} counts 1, 2, 3 and on, so {quoted(score.name)} may be a running"
            " total. If so, keep only the last row of each run. If each row is one rollout's"
            f" score, add --column rollouts= {column_flag('score', score.name)}"
        )
    if size or options.rollouts or not failures or "failures" in options.column:
        return
    for column in grid.others():
        if has_word(column.name, fields.NEITHER) and (column.numbers >= 1).any():
            raise TableError(
                f"{quoted(column.name)} may count rollouts that are neither successes nor failures."
                " If so, say how many there were in all, in a column called rollouts or as"
                f" --rollouts 50. If not, add {column_flag('failures', failures.name)}"
            )


def is_key(grid: Grid, *names: str) -> bool:
    """Whether no two rows agree in these fields."""
    columns = [grid[name] for name in names if name in grid]
    if math.prod(len(column.values) for column in columns) < len(grid):
        return False
    return not columns or not splits(group_numbers(*(column.codes for column in columns)))


def counts_rows(column: Column) -> bool:
    """Whether a column numbers the rows, perhaps starting again for each task or policy."""
    goes_on = np.isin(np.diff(column.numbers), (0, 1)) | (column.numbers[1:] == column.numbers[0])
    return len(column.values) > 2 and bool(goes_on.all())


def are_nested(*columns: Column) -> bool:
    """Whether each column has a success only where the one before it has."""
    wins = np.array([column.each(yes_or_no, bool) for column in columns], int)
    return form_of(*columns) == "flags" and bool((np.diff(wins, axis=0) <= 0).all())


def is_condition(column: Column) -> bool:
    """Whether a column has a few values that recur, and is set before a rollout and not by it."""
    rows, form = np.bincount(column.codes), form_of(column)
    is_result = has_word(column.name, fields.ABOUT_THE_RESULT)
    is_result |= form == "flags" and has_word(column.name, ACTION)
    recurs = len(rows) == 1 or len(rows) <= min(len(column.rows) / 2, 100)
    is_balanced = form == "words" or 5 * rows.min() >= rows.max()
    return bool(column.sample) and recurs and is_balanced and not is_result and column.holds_names


def _describes_scene(column: Column) -> bool:
    """Whether it is a yes or no with a name for one, or with a phrase and switched by a plan."""
    words = " ".join(fields.words_of(column.name))
    runs = np.diff(np.flatnonzero(np.diff(column.codes, prepend=-1, append=-1)))
    is_planned = len(runs) > 1 and runs.min() == runs.max() and len(column.rows) >= 12
    is_phrase = " " in words and words.replace(" ", "").isalpha()
    is_named = fields.OF_THE_SCENE.fullmatch(words)
    return form_of(column) == "flags" and bool(is_named or (is_phrase and is_planned))


def _may_name_policies(column: Column) -> bool:
    is_thing = re.search("operator|evaluator|object|date|day|time", column.name, re.I)
    are_names = len(column.values) > 1 and "" not in column.values and form_of(column) == "words"
    return are_names and not is_thing and is_condition(column)
