"""Rows of a table that may be trials which another sheet has already brought.

Short rows are often equal by chance, so it takes an id, a time of day, or a likeness that
`_by_content` spells out.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import NamedTuple

from robot_arena.wire.api.imports import UNNAMED_SHEET, SheetRow

Cells = Mapping[str, str]
Pairs = dict[int, int]
"""The index of a row in the table, and of the row in the other sheet that it may be."""

_FEW = 10
_RESULTS = ("preference", "progress_a", "progress_b")
_FIRST_OF_A_COUNT = re.compile(r"\D{0,10}0*[01]")


class Overlap(NamedTuple):
    sheet: str
    pairs: dict[int, SheetRow]
    certain: bool


def find_overlaps(
    rows: Sequence[Cells], sheets: Mapping[str, Sequence[SheetRow]], *, is_known: bool
) -> list[Overlap]:
    """`rows` are the table's rows that are new under its name. `is_known` if it had others."""
    found, left = [], list(range(len(rows)))
    # The unnamed sheets are numbered in the order of their import, which is that of their rows.
    for name in sorted(sheets, key=lambda name: (len(name), name)):
        own, other = [rows[at] for at in left], [row.cells for row in sheets[name]]
        unnamed = name.startswith(UNNAMED_SHEET)
        if (by_id := _by_id(own, other)) is not None:
            pairs, certain = by_id
        else:
            pairs, is_start = _by_content(own, other, is_known=is_known, is_part=unnamed)
            # An unnamed sheet may have had this very name.
            certain = (
                unnamed and is_start and len(pairs) + len(rows) - len(own) >= min(_FEW, len(rows))
            )
        if pairs := pairs or paired([*map(_moment, own)], [*map(_moment, other)]):
            found.append(
                Overlap(name, {left[at]: sheets[name][i] for at, i in pairs.items()}, certain)
            )
            left = [row for at, row in enumerate(left) if at not in pairs]
    return found


def _by_id(own: Sequence[Cells], other: Sequence[Cells]) -> tuple[Pairs, bool] | None:
    """The rows with one id, and whether surely. None if there are no ids, or both count from 1."""
    ids, known = ([row.get("id", "") for row in rows] for rows in (own, other))
    counts = bool(_FIRST_OF_A_COUNT.fullmatch(known[0]))
    if not any(ids) or not any(known) or (counts and known[0] in ids and len(ids) >= 5):
        return None
    pairs = paired(ids, known)
    return pairs, not counts and not all(ids[at].isdecimal() for at in pairs)


def _by_content(
    own: Sequence[Cells], other: Sequence[Cells], *, is_known: bool, is_part: bool
) -> tuple[Pairs, bool]:
    """The rows that look alike on the fields that both have, and whether `other` starts `own`.

    Likeness is counted in turns: rows that end otherwise than the last with their pair and task.
    A schedule, a sorted sheet or a run of wins has few, and proves little.
    """
    fields = [{field for row in rows for field in row} - {"id"} for rows in (own, other)]
    shared = sorted(fields[0] & fields[1], key=_RESULTS.__contains__)
    new, old = ([tuple(map(row.get, shared)) for row in rows] for rows in (own, other))
    size, setup = min(len(new), len(old)), sum(field not in _RESULTS for field in shared)
    if not size or (
        size < _FEW and fields[0] != fields[1] and not is_part and len(new) != len(old)
    ):
        return {}, False

    def turns(rows: Sequence[tuple[str | None, ...]]) -> int:
        return len(list(groupby(sorted(rows, key=lambda row: str(row[:setup])))))

    equal = [row for row, known in zip(new, old, strict=False) if row == known]
    spare = (turns(equal) - len({row[:setup] for row in equal})) / 2
    if size - len(equal) <= max(min(spare, size / 5), size >= _FEW) and (
        is_part or not is_known or spare >= 5
    ):
        return {at: at for at in range(size)}, len(equal) == len(old)
    # Pairs and tasks that follow no fixed schedule are as telling as turns.
    setups = [row[:setup] for row in old[:size]]
    signs = turns(old[:size]) + len(set(pairwise(setups))) - 2 * len(set(setups))
    is_varied = len(set(short := min(new, old, key=len))) >= _FEW
    for edits in range(min(signs // 4 + is_varied, size // 6, 3) + 1) if not is_known else ():
        if pairs := _edited(new, old, edits):
            return pairs, False
    anywhere, counts = paired(new, old), (Counter(new), Counter(old))
    gap = abs(len(new) - len(old))
    rest = iter(old if short is new else new)
    # With two kinds of row, one pair of sheets in ten has the same tally by chance.
    is_copy = not gap and (len(counts[0]) > 2 or new == old[::-1])
    is_copy |= is_part and not is_known and size == len(old)
    if not is_known and gap <= size / _FEW:
        is_sorted = any(len(list(groupby(rows))) <= len(set(rows)) + gap for rows in (new, old))
        is_in_order = all(row in rest for row in short)
        is_copy |= is_sorted or is_in_order
    is_copy |= not is_known and is_varied and gap <= size / 3
    if is_copy and len(anywhere) == size:
        return anywhere, False
    aligned, edits = _aligned(new, old)
    if len(aligned) >= 0.8 * size and turns([new[at] for at in aligned]) >= 4 * edits + 7:
        return aligned, False
    once = sum(counts[0][row] == counts[1][row] == 1 for row in counts[0])
    return anywhere if once >= max(5, 0.8 * size) else {}, False


def _edited(
    new: Sequence[Hashable], old: Sequence[Hashable], edits: int, at: int = 0, index: int = 0
) -> Pairs | None:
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


def _aligned(new: Sequence[Hashable], old: Sequence[Hashable]) -> tuple[Pairs, int]:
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
            near = [
                rows[at:to][: 2 * width] for rows, at, to in ((new, start, end), (old, first, last))
            ]
            pairs |= {start + at: first + index for at, index in paired(*near).items()}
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
