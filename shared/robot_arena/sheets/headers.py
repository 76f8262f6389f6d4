"""Matching headers to fields, and showing both in messages."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from robot_arena.sheets.limits import MAX_VALUE_CHARACTERS
from robot_arena.sheets.tables import TableError

Fields = Mapping[str, Sequence[str]]
"""The other names of each field. Its own wins over them, and an earlier over a later one."""

_PERCENT = re.compile(r"[(\[]\s*(?:in )?(?:%|percent|0\s*-\s*100)\s*[)\]]|%", re.IGNORECASE)


def is_percent(header: str) -> bool:
    return bool(_PERCENT.search(header))


def header_key(header: object) -> str:
    """The letters and digits of a header, in lower case, without a percent unit."""
    return _key(str(header)[:MAX_VALUE_CHARACTERS])


@lru_cache(maxsize=4096)  # each file's headers meet several hundred names of fields
def _key(header: str) -> str:
    text = unicodedata.normalize("NFKC", header)
    return re.sub(r"[\W_]+", "", _PERCENT.sub("", text)).casefold()


def match_fields(
    headers: Sequence[str], fields: Fields, given: Mapping[str, str], name: str
) -> dict[str, list[int]]:
    """The positions of the headers that name each field. `given` is what `--column` says."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, header in enumerate(headers):
        exact.setdefault(_folded(header), []).append(position)
        loose.setdefault(header_key(header), []).append(position)
    loose.pop("", None)
    names = [(field, field) for field in fields]
    names += [(field, other) for field, others in fields.items() for other in others]
    known = {header_key(other): field for field, other in reversed(names)}
    found: dict[str, list[int]] = {}
    for field, header in given.items():
        if header_key(field) not in known:
            raise TableError(f"--column: {quoted(field)} is not one of {', '.join(fields)}.")
        positions = exact.get(_folded(header)) or loose.get(header_key(header))
        if header and not positions:
            raise TableError(
                f"--column: {name} has no column {quoted(header)}. Its columns are"
                f" {listed(filter(None, headers))}."
            )
        found[known[header_key(field)]] = positions if header and positions else []
    taken = {position for positions in found.values() for position in positions}
    if len(taken) < sum(map(len, found.values())):
        raise TableError("--column names one column for two fields.")
    # Fields may differ in punctuation alone, as the policies v1.1 and v11 do.
    spelt = {at: field for field in fields for at in exact.get(_folded(field), ())}
    for field, other in names:
        candidates = {*exact.get(_folded(other), ()), *loose.get(header_key(other), ())} - taken
        free = sorted(at for at in candidates if spelt.get(at, field) == field)
        if free and field not in found:
            found[field] = free
            taken.update(free)
    return found


def column_flag(field: str, header: str) -> str:
    """The flag as it is typed in a shell."""
    return f"--column {shlex.quote(f'{field}={_shortened(header)}')}"


def quoted(value: object) -> str:
    """A cell for a message: short, on one line, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(values: Iterable[object], limit: int = 15) -> str:
    every = list(values)
    return ", ".join(map(quoted, every[:limit])) + (", ..." if len(every) > limit else "")


def _shortened(header: str) -> str:
    return " ".join(header.split())[:200]


def _folded(header: str) -> str:
    return " ".join(header.split()).casefold()
