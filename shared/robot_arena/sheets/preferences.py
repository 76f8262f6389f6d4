"""Which side won: by letter, by a chat arena's words, by a code, or by the policy's name."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robot_arena.sheets.cells import Column, cell_key, clean_text, name_key, number
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import header_key, listed, quoted
from robot_arena.sheets.numbers import yes_or_no
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.tables import Comparisons, Floats, Mask, TableError

NO_PREFERENCE = 2
TIE_WORDS = ("tie", "tied", "draw", "equal", "same", "both", "neither", "nopreference")

_SIDE_WORDS = ("#", "policy#", "model#", "#wins", "#won", "#better", "#isbetter")
VERDICTS = {
    **{word.replace("#", side): 1 for word in _SIDE_WORDS for side in ("a", "left", "first")},
    **{word.replace("#", side): -1 for word in _SIDE_WORDS for side in ("b", "right", "second")},
    **dict.fromkeys((*TIE_WORDS, "tiebothbad", "bothbad", "tiebothgood", "bothgood"), 0),
}


def read_outcomes(
    grid: Grid, rows: Comparisons, counted: Mask, options: ReadOptions
) -> NDArray[np.int8]:
    """+1 where A won, -1 where B did, 0 for a tie, and `NO_PREFERENCE` in a row without one."""
    column, codes = grid["preference"], _codes(options.preference_codes)
    words = {header_key(grid["policy_a"].header): 1, header_key(grid["policy_b"].header): -1}
    words |= VERDICTS
    place = {name_key(name): index for index, name in enumerate(rows.policies)}

    def meaning(value: object) -> int:
        key = cell_key(value)
        return codes.get(key, words.get(re.sub(r"[\s_().-]", "", key), NO_PREFERENCE))

    def policy(value: object) -> int:
        """Given codes settle the matter, so a value that is one of them is never a name."""
        return -2 if cell_key(value) in codes else place.get(name_key(clean_text(value)), -2)

    def problem(row: int) -> str:
        if empty[row]:
            return "is empty. Write A, B or TIE, or give the row a status such as abandoned."
        if number(column.values[column.codes[row]]) is not None:
            return f"is a number, which could mean A, B or a tie. {advice}"
        sides = " or ".join(quoted((*rows.policies, "")[side[row]]) for side in (rows.a, rows.b))
        return f"is not A, B, TIE, {sides}. {advice}"

    outcome = column.read(meaning, "preference", np.int8(NO_PREFERENCE))
    if max(map(policy, column.values)) >= 0:
        named = column.each(policy, np.intp)
        by_name = (named == rows.a).astype(np.int8) - (named == rows.b)
        outcome = _words_or_names(column, outcome, by_name, counted)
    empty, lead = ~column.each(cell_key, bool), np.sign(rows.progress_a - rows.progress_b)
    outcome[empty & tied_rows(grid)] = 0
    if (unknown := counted & (outcome == NO_PREFERENCE)).any():
        advice = _advice(column, lead)
        # Taking only the rows that can be read, such as the ties, would give a biased sample.
        if (unknown & ~empty).sum() > max(1, counted.sum() // 4):
            column.reject(unknown & ~empty, problem)
        column.reject(unknown, problem, "the preference is not A, B or TIE")
    against, along = (int((counted & (outcome * lead == sign)).sum()) for sign in (-1, 1))
    found = f"The winner has less progress than the loser in {against} of {against + along} rows"
    if against > 4 * along + 1 and codes:
        raise TableError(
            f"{found}, so --preference-codes {options.preference_codes} looks reversed."
            f" {_advice(column, lead)} If it is right, leave out the progress:"
            " --column progress_a= --column progress_b="
        )
    if against > max(4 * along + 1, 4):
        grid.warnings.append(f"{found}. Check that the progress columns are the right way round.")
    return outcome


def tied_rows(grid: Grid, others: Sequence[Column] = ()) -> Mask:
    """The rows marked in a column such as `tie`, or that say "tie" or "draw" in one of `others`."""
    tied = np.zeros(len(grid), dtype=bool)
    if marks := grid.get("ties"):
        tied |= marks.each(lambda v: cell_key(v) in ("x", *TIE_WORDS) or yes_or_no(v), bool)
    for column in others:
        tied |= column.having(lambda text: name_key(text) in TIE_WORDS[:3])
    return tied


def _advice(column: Column, lead: Floats) -> str:
    """How to give the column's codes: in the order that A's lead in progress shows, if it does."""
    leads = pd.Series(np.nan_to_num(lead)).groupby(column.each(cell_key, object)).mean()
    leads = leads.drop("", errors="ignore").sort_values()
    if len(leads) in (2, 3) and leads.iloc[-1] > 0 > leads.iloc[0]:
        low, *tie, high = leads.index
        return f"By the progress scores, add --preference-codes {','.join([high, low, *tie])}."
    return (
        f"The column holds {listed(sorted(leads.index))}. List them with --preference-codes,"
        " separated by commas: first the one for A, then for B, then for a tie."
    )


def _words_or_names(
    column: Column, by_word: NDArray[np.int8], by_name: NDArray[np.int8], counted: Mask
) -> NDArray[np.int8]:
    """With policies called A and B, the other rows show whether the column holds sides or names."""
    is_word, is_name = by_word != NO_PREFERENCE, by_name != 0
    uses_names = (counted & is_name & ~is_word).any()
    uses_sides = (counted & (np.abs(by_word) == 1) & ~is_name).any()
    # A, B and TIE under the heading `preference` is this project's own format, and means sides.
    if uses_names == uses_sides and (uses_names or column.name.casefold() != "preference"):
        column.reject(
            counted & is_name & is_word & (by_word != by_name),
            "could be a side or a policy's name. If it is a side, say so with --preference-codes"
            " A,B,TIE; otherwise write model_a or model_b.",
        )
    return np.where(is_name & (uses_names | ~is_word), by_name, by_word)


def _codes(given: str | None) -> dict[str, int]:
    codes = [] if given is None else [cell_key(part) for part in given.split(",")]
    if codes and (len(codes) not in (2, 3) or len(set(codes)) < len(codes) or "" in codes[:2]):
        raise TableError(
            "--preference-codes takes the different values that mean A, B and a tie, in that"
            " order, such as 1,0,0.5."
        )
    return dict(zip(codes, (1, -1, 0), strict=False))
