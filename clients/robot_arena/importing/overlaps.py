"""Rows of a table that may be trials which another sheet has already brought.

Short rows are often equal by chance, so it takes an id, a time of day, or a likeness that
`_by_content` spells out.
"""

import operator
import random
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby

from robot_arena.wire.api.imports import UNNAMED_SHEET, SheetRow

Cells = Mapping[str, str]
Rows = Sequence[tuple[Hashable, Hashable]]
"""Each row as what was tried, and how it ended."""
Pairs = dict[int, int]
"""The index of a row in the table, and of the row in the other sheet that it may be."""

_FEW = 10
_MOST_EDITS = 40
_RESULTS = {"preference", "progress_a", "progress_b"}
_FIRST_OF_A_COUNT = re.compile(r"\D{0,10}0*[01]")


def find_overlaps(
    rows: Sequence[Cells], sheets: Mapping[str, Sequence[SheetRow]], *, is_known: bool
) -> Iterator[tuple[str, dict[int, SheetRow], bool]]:
    """Each sheet that may have some of `rows`, with those, and whether it surely has them.

    `rows` are the table's rows that are new under its name. `is_known` if it had others.
    """
    left = list(range(len(rows)))
    # The unnamed sheets are numbered in the order of their import, which is that of their rows.
    for name in sorted(sheets, key=lambda name: (len(name), name)):
        own, other = [rows[at] for at in left], [row.cells for row in sheets[name]]
        ids, known = ([row.get("id", "") for row in each] for each in (own, other))
        counts = bool(_FIRST_OF_A_COUNT.fullmatch(known[0]))
        if any(ids) and any(known) and not (counts and known[0] in ids and len(ids) >= 5):
            pairs = paired(ids, known)
            certain = not counts and not all(ids[at].isdecimal() for at in pairs)
        else:
            unnamed = name.startswith(UNNAMED_SHEET)
            new, old = _on_shared_fields(own, other, is_part=unnamed)
            pairs = _by_content(new, old, is_known=is_known, is_part=unnamed) if old else {}
            # An unnamed sheet may have had this very name.
            is_long = len(pairs) + len(rows) - len(own) >= min(_FEW, len(rows))
            certain = unnamed and is_long and bool(old) and new[: len(old)] == old
        if pairs := pairs or paired([*map(_moment, own)], [*map(_moment, other)]):
            yield name, {left[at]: sheets[name][index] for at, index in pairs.items()}, certain
            left = [row for at, row in enumerate(left) if at not in pairs]


def _on_shared_fields(own: Sequence[Cells], other: Sequence[Cells], *, is_part: bool) -> list[Rows]:
    """Both sheets' rows, or none if a few rows with other columns would only match by chance."""
    one, two = (set().union(*rows) - {"id"} for rows in (own, other))
    is_odd = one != two and len(own) != len(other) and not is_part
    if min(len(own), len(other)) < (_FEW if is_odd else 1):
        return [[], []]
    setup, result = sorted(one & two - _RESULTS), sorted(one & two & _RESULTS)
    return [
        [((*map(r.get, setup),), (*map(r.get, result),)) for r in each] for each in (own, other)
    ]


def _by_content(new: Rows, old: Rows, *, is_known: bool, is_part: bool) -> Pairs:
    """The rows that look alike: from the top, in any order, or in long stretches."""
    short, size, gap = min(new, old, key=len), min(len(new), len(old)), abs(len(new) - len(old))
    is_sorted = any(_runs(rows[:size]) == len({*rows[:size]}) for rows in (new, old))
    most = min(max(size // 6, 3), size // 3, 1 if is_sorted else _MOST_EDITS)
    if found := _edited(new, old, most):
        edits, pairs = found
        is_plain = edits <= (size + 1 >= _FEW) and (is_part or not is_known)
        if is_plain or _chance(new[:100], old[:100]) <= (0 if is_known or edits > 3 else 0.05):
            were_corrected = sum(map(operator.ne, new, old)) <= 1.5 * edits
            return {at: at for at in range(size)} if were_corrected else pairs
    is_telling = size >= _FEW and (is_sorted or len(set(short)) >= min(_FEW, 0.7 * size))
    rest = iter(old if short is new else new)
    is_grown = gap <= max(size / 3, 5) and is_telling
    is_grown |= gap <= size / _FEW and all(row in rest for row in short)
    is_copy = not gap or (not is_known and (is_grown or (is_part and short is old)))
    if len(anywhere := paired(new, old)) == size and is_copy:
        return anywhere
    one, other = Counter(new), Counter(old)
    is_filtered = sum(one[row] == other[row] == 1 for row in one) >= max(5, 0.8 * size)
    return _stretches(new, old) or (anywhere if is_filtered else {})


def _edited(new: Rows, old: Rows, most: int) -> tuple[int, Pairs] | None:
    """The fewest edits that make one sheet the start of the other, and the rows that then pair.

    An edit changes a row, puts one in or takes one out. This is Ukkonen's algorithm.
    """
    # For each offset between the sheets: how far it gets in `new`, and by which stretches.
    fronts: dict[int, tuple[int, list[tuple[int, int, int]]]] = {0: (0, [])}
    for edits in range(most + 1):
        last, fronts = fronts, {}
        for offset, (start, path) in last.items():
            at, end = start, min(len(new), len(old) - offset)
            while at < end and new[at] == old[at + offset]:
                at += 1
            if at == end:
                path = [*path, (start, at, offset)]
                return edits, {row: row + by for first, to, by in path for row in range(first, to)}
            for step, shift in ((1, 0), (1, -1), (0, 1)):
                if at + step > fronts.get(offset + shift, (-1,))[0]:
                    fronts[offset + shift] = at + step, [*path, (start, at + (not shift), offset)]
    return None


def _chance(new: Rows, old: Rows) -> float:
    """A permutation test: the share of shuffles of the results that need as few edits."""
    edits, _ = _edited(new, old, _MOST_EDITS) or (_MOST_EDITS, {})
    (setups, results), draw = zip(*new, strict=True), random.Random(0)
    shuffles = ([*zip(setups, draw.sample(results, len(new)), strict=True)] for _ in range(200))
    return sum(bool(_edited(rows, old, edits)) for rows in shuffles) / 200


def _stretches(new: Rows, old: Rows) -> Pairs:
    """The rows in and between the stretches that `difflib` finds, if they are most of one sheet."""
    width = max(len(new), len(old)).bit_length()  # single rows match so often that it takes hours
    one, other = ([(*rows[at : at + width],) for at in range(len(rows))] for rows in (new, old))
    pairs: Pairs = {}
    equal: list[tuple[Hashable, Hashable]] = []
    changes = SequenceMatcher(None, one, other).get_opcodes()
    for kind, start, end, first, last in changes:
        equal += new[start:end] if kind == "equal" else []
        if kind == "equal" or end - start == last - first <= 2 * width:  # as many were corrected
            pairs |= zip(range(start, end), range(first, last), strict=True)
        else:
            near = paired(new[start:end][: 2 * width], old[first:last][: 2 * width])
            pairs |= {start + at: first + index for at, index in near.items()}
    # A schedule or a sorted sheet proves little, so count how often a set-up's result changes.
    turns = _runs(sorted(equal, key=lambda row: str(row[0])))
    is_most = len(equal) >= 0.6 * min(len(new), len(old))
    return pairs if is_most and turns >= 2 * len(changes) + 4 else {}


def _runs(rows: Rows) -> int:
    return len(list(groupby(rows)))


def paired(own: Sequence[Hashable], other: Sequence[Hashable]) -> Pairs:
    """Equal keys, in order. An empty key matches nothing."""
    places = defaultdict(list)
    for index, key in reversed(list(enumerate(other))):
        places[key].append(index)
    return {at: places[key].pop() for at, key in enumerate(own) if key and places[key]}


def _moment(row: Cells) -> tuple[str | None, ...]:
    """What makes a row with a time of day one trial; empty for any other row."""
    has_time = "T00:00" not in row.get("time", "T00:00")
    return (row["time"], row.get("policy_a"), row.get("policy_b")) if has_time else ()
