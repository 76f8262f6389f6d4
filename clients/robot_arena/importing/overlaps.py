"""Rows of a table that may be trials which another sheet has already brought.

Short rows are often equal by chance, so it takes an id, a time of day, or a likeness that
`_by_content` spells out.
"""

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
    """The rows that look alike: from the top, in any order, or in stretches."""
    short, size, gap = min(new, old, key=len), min(len(new), len(old)), abs(len(new) - len(old))
    equal = [row for row, known in zip(new, old, strict=False) if row == known]
    spare = (_turns(equal) - len({setup for setup, _ in equal})) / 2
    is_close = size - len(equal) <= max(min(spare, size / 5), size >= _FEW)
    if is_close and (is_part or not is_known or spare >= 5):
        return {at: at for at in range(size)}
    for edits in range(min(size // 3, 3) + 1) if not is_known else ():
        if pairs := _edited(new, old, edits):
            is_one_edit = edits == 1 and size + 1 >= _FEW
            if is_one_edit or not _may_be_chance(new[:100], old[:100], edits):
                return pairs
            break
    is_sorted = any(len([*groupby(rows[:size])]) == len({*rows[:size]}) for rows in (new, old))
    is_telling = is_sorted or len(set(short)) >= min(_FEW, 0.7 * size)
    is_grown = is_telling and size >= _FEW and gap <= max(size / 3, 5)
    is_copy = not gap or (not is_known and (is_grown or (is_part and short is old)))
    if len(anywhere := paired(new, old)) == size and is_copy:
        return anywhere
    aligned, edits = _aligned(new, old)
    alike = [new[at] for at, index in aligned.items() if new[at] == old[index]]
    if len(aligned) >= 0.8 * size and _turns(alike) >= 4 * edits + 7:
        return aligned
    one, other = Counter(new), Counter(old)
    return anywhere if sum(one[row] == other[row] == 1 for row in one) >= max(5, 0.8 * size) else {}


def _turns(rows: Rows) -> int:
    """How often a pair and task ends otherwise than the last time. Few turns prove little."""
    return len([*groupby(sorted(rows, key=lambda row: str(row[0])))])


def _may_be_chance(new: Rows, old: Rows, edits: int) -> bool:
    """A permutation test: whether over 1 in 20 shuffles of the results need as few edits."""
    (setups, results), draw = zip(*new, strict=True), random.Random(0)
    shuffles = ([*zip(setups, draw.sample(results, len(new)), strict=True)] for _ in range(200))
    return sum(_edited(rows, old, edits) is not None for rows in shuffles) > 10


def _edited(new: Rows, old: Rows, edits: int, at: int = 0, index: int = 0) -> Pairs | None:
    """The rows that match from `at` and `index` on, if so many edits make one start the other.

    An edit changes a row, puts one in or takes one out.
    """
    pairs: Pairs = {}
    while at < len(new) and index < len(old) and new[at] == old[index]:
        pairs[at], at, index = index, at + 1, index + 1
    if at == len(new) or index == len(old):
        return pairs
    for own, other in ((1, 1), (1, 0), (0, 1)) if edits else ():
        if (rest := _edited(new, old, edits - 1, at + own, index + other)) is not None:
            return pairs | ({at: index} if own == other else {}) | rest
    return None


def _aligned(new: Rows, old: Rows) -> tuple[Pairs, int]:
    """The rows in the stretches that `difflib` finds in both, and the edits between them."""
    width = max(len(new), len(old)).bit_length()  # single rows match so often that it takes hours
    one, other = ([(*rows[at : at + width],) for at in range(len(rows))] for rows in (new, old))
    pairs: Pairs = {}
    edits = 0
    for kind, start, end, first, last in SequenceMatcher(None, one, other).get_opcodes():
        edits += kind != "equal"
        if kind == "equal" or end - start == last - first <= 2 * width:  # as many were corrected
            pairs |= zip(range(start, end), range(first, last), strict=True)
        else:
            near = paired(new[start:end][: 2 * width], old[first:last][: 2 * width])
            pairs |= {start + at: first + index for at, index in near.items()}
    return pairs, edits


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
