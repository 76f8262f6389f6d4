"""Which rows of a table count: by a status, or by a mark such as `valid` or `exclude`."""

import re

import numpy as np

from robot_arena.sheets.cells import CellError, cell_key
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.numbers import read_flags
from robot_arena.sheets.tables import Indices, in_use

STATUSES = (
    "counted", "invalid", "restarted", "abandoned", "expired", "policy-failed", "incomplete",
    "held", "rejected", "voided", "trial",
)  # fmt: skip
_COUNTED = ("", "valid", "ok", "done", "complete", "completed", "finished")


def read_statuses(grid: Grid) -> tuple[tuple[str, ...], Indices]:
    """The statuses in use, sorted, and each row's index into them."""
    names, status = ["counted", "invalid"], np.zeros(len(grid), np.intp)
    if column := grid.get("status"):
        read = column.parsed(_status, "status", "invalid")
        names = sorted({*names, *read})
        status = np.searchsorted(names, read)[column.codes]
    counted, invalid = status == names.index("counted"), names.index("invalid")
    if column := grid.get("valid"):
        valid = read_flags(column, {"valid": 1, "invalid": 0})
        # Where only the bad trials are marked, the empty cells are the good ones.
        problem = "is empty, where other rows say yes. Write yes or no."
        unmarked = counted & np.isnan(valid) & (valid == 1).any()
        column.reject(unmarked, problem, "not marked valid or invalid")
        status[counted & (valid == 0)] = invalid
    if column := grid.get("invalid"):
        marked = read_flags(column, {"x": 1, cell_key(column.name): 1, "valid": 0}) == 1
        status[counted & marked] = invalid
    return in_use(names, status)


def status_warning(statuses: tuple[str, ...], status: Indices) -> str:
    left_out = {statuses[at]: count for at, count in enumerate(np.bincount(status))}
    left_out.pop("counted", None)
    counts = ", ".join(f"{count} {name}" for name, count in list(left_out.items())[:15])
    advice = " If the column means something else, add --column status="
    return (
        f"{sum(left_out.values())} of {len(status)} rows are not ranked, because their status is"
        f" not counted: {counts}.{'' if set(statuses) <= set(STATUSES) else advice}"
    )


def _status(value: object) -> str:
    status = re.sub(r"[\s_]+", "-", cell_key(value))
    if len(status) > 40 or not status.isprintable():
        raise CellError(f"is not a status, such as {', '.join(STATUSES[:4])}.")
    return "counted" if status in _COUNTED else status
