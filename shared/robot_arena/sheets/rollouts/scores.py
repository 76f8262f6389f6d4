"""Scores from cells that hold numbers, yes-or-no words, a lab's own codes, or totals."""

import shlex
from collections.abc import Sequence

import numpy as np

from robot_arena.sheets.cells import CellError, Column, is_missing, name_key, plain_text
from robot_arena.sheets.headers import listed
from robot_arena.sheets.numbers import FRACTION, YES_NO, is_score, number, read_scores, yes_or_no
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts.fields import CRASH
from robot_arena.sheets.rollouts.table import Floats
from robot_arena.sheets.tables import Indices, TableError


def codes_of(options: ReadOptions) -> dict[str, float]:
    """What each code of --success is worth."""
    codes = {}
    for code, _, worth in (entry.partition("=") for entry in (options.success or "").split(",")):
        if (score := number(worth or 1)) is None or not 0 <= score <= 1:
            raise TableError("--success takes codes, or scores from 0 to 1: S,P=0.5.")
        if key := name_key(plain_text(code)):
            codes[key] = score
    return codes


def code_advice(columns: Sequence[Column]) -> str:
    codes = list(dict.fromkeys(text for column in columns for text in column.sample))
    likely = [code for code in codes if yes_or_no(code) and code not in _own_letters(codes)]
    example = ",".join(likely or [min(codes, key=lambda code: name_key(code)[:1] != "s")])
    return (
        f"The values are {listed(codes)}. Correct the cell, or say which of them mean success,"
        f" such as --success {shlex.quote(example[:60])}; the others then count as failures."
    )


def _own_letters(texts: Sequence[str]) -> list[str]:
    """Beside another word for yes, or beside S, a T may be a timeout and not "true"."""
    others = {name_key(text) for text in texts} - {"t", "true"}
    return ["T", "t"] if "s" in others or any(map(yes_or_no, others)) else []


def scores_of(columns: Sequence[Column], options: ReadOptions, warnings: list[str]) -> Floats:
    """An array (rows, columns) from 0 to 1, with NaN where a cell is empty or says "error"."""
    texts = [text for column in columns for text in column.sample]
    words = {name_key(text): np.nan for text in texts if CRASH.fullmatch(text)}
    if codes := codes_of(options):
        if others := dict.fromkeys(text for text in texts if name_key(text) not in codes | words):
            warnings.append(f"These codes were read as failures: {listed(others)}.")
        if codes.keys().isdisjoint(map(name_key, texts)):
            warnings.append(f"No rollout has a code that --success names: {listed(codes)}.")
        seen = {name_key(text) for c in columns for text in c.parsed(plain_text, default="")}
        words = {text: 0.0 for text in seen if not is_missing(text)} | words | codes
    elif not all(column.is_numeric for column in columns):
        words |= YES_NO
        for column in columns:
            odd = column.having(lambda t: not (is_missing(t) or is_score(t) or CRASH.fullmatch(t)))
            odd |= column.having(_own_letters(column.sample).__contains__)
            column.parsed(str)  # refuses what is no text at all
            column.reject(odd, "code", lambda _: f"is not a score. {code_advice(columns)}")
    return read_scores(columns, options, words)


def fractions_of(column: Column) -> tuple[Indices, Indices]:
    """The successes and rollouts of cells such as `7/10`."""

    def total(value: object) -> tuple[int, int]:
        if found := FRACTION.fullmatch(text := plain_text(value)):
            return int(found[1]), int(found[2])
        if not is_missing(text):
            raise CellError("is not a total such as 7/10.")
        return 0, 0

    successes, rollouts = np.array(column.parsed(total, default=(0, 0)), np.intp)[column.codes].T
    return successes, rollouts


def successes_of_rates(column: Column, rollouts: Indices, options: ReadOptions) -> Indices:
    """-1 if empty. A rate must be a whole number of successes, up to its digits."""
    if options.progress_scale is None and column.name.casefold().endswith("pc_success"):
        options = ReadOptions(progress_scale=100)
    exact = read_scores([column], options)[:, 0] * rollouts
    column.reject(
        np.abs(exact - np.rint(exact)) > 0.00501 * rollouts,
        "rate",
        lambda row: (
            f"is no whole number of successes in {rollouts[row]:,} rollouts. A mean of partial"
            " scores cannot be tested: give a row for each rollout."
        ),
    )
    return np.nan_to_num(np.rint(exact), nan=-1).astype(np.intp)
