"""How large a file may be. Each limit is checked before the work that it bounds."""

from robot_arena.sheets.tables import TableError

LIMITS = {
    "bytes": 512 * 2**20,  # unpacked
    "rows": 5_000_000,  # blank ones count, or a tiny gzip file of line breaks would take minutes
    "columns": 2_000,
    "cells": 50_000_000,
    "brackets": 10_000_000,  # in JSON, where `{},` takes twenty times its size once parsed
}
MAX_VALUE_CHARACTERS = 1_000  # of a name, number, date or verdict; not of free text
HEADER_WITHIN = 50  # rows from the top


def over_limit(name: str, limit: str) -> TableError:
    return TableError(f"{name} is over the limit of {limit}.")


def check(name: str, **counts: int) -> None:
    for what, count in counts.items():
        if count > LIMITS[what]:
            raise over_limit(name, f"{LIMITS[what]:,} {what}")
