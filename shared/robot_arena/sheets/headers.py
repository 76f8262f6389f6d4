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

PERCENT = re.compile(r"[(\[]\s*(?:in )?(?:%|percent|0\s*-\s*100)\s*[)\]]|%", re.IGNORECASE)


@lru_cache(maxsize=4096)  # each file's headers meet several hundred names of fields
def header_key(header: str) -> str:
    """The letters and digits of a header, in lower case, without a percent unit."""
    text = unicodedata.normalize("NFKC", header[:MAX_VALUE_CHARACTERS])
    return re.sub(r"[\W_]+", "", PERCENT.sub("", text)).casefold()


def match_fields(
    headers: Sequence[str], fields: Fields, given: Mapping[str, str]
) -> dict[str, list[int]]:
    """The positions of the headers that name each field. `given` is what `--column` says."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for at, header in enumerate(headers):
        exact.setdefault(header.casefold(), []).append(at)
        loose.setdefault(header_key(header) or header, []).append(at)
    names = [(field, field) for field in fields]
    names += [(field, other) for field, others in fields.items() for other in others]
    known = {header_key(other): field for field, other in reversed(names)}
    found: dict[str, list[int]] = {}
    for field, header in given.items():
        if header_key(field) not in known:
            raise TableError(f"--column: {quoted(field)} is not one of {', '.join(fields)}.")
        positions = exact.get(header.casefold()) or loose.get(header_key(header), [])
        found[known[header_key(field)]] = positions if header else []
    taken = {at for positions in found.values() for at in positions}
    if len(taken) < sum(map(len, found.values())):
        raise TableError("--column names one column for two fields.")
    # Fields may differ in punctuation alone, as the policies v1.1 and v11 do.
    spelt = {at: field for field in fields for at in exact.get(field.casefold(), ())}
    for field, other in names:
        candidates = loose.get(header_key(other) or other, ())
        free = [at for at in candidates if at not in taken and spelt.get(at, field) == field]
        if free and field not in found:
            found[field] = free
            taken.update(free)
    return found


def column_flag(field: str, header: str) -> str:
    """The flag as it is typed in a shell."""
    return f"--column {shlex.quote(f'{field}={header[:200]}')}"


def quoted(value: object) -> str:
    """A cell for a message: short, on one line, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(values: Iterable[object], limit: int = 15) -> str:
    every = list(values)
    return ", ".join(map(quoted, every[:limit])) + (", ..." if len(every) > limit else "")
