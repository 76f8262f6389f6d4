"""What a person can say about a table that the table cannot say itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from robot_arena.sheets.tables import TableError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field has a flag of the same name, such as `--progress-scale`."""

    column: Mapping[str, str] = field(default_factory=dict)
    """The header of each field whose column is not recognised. "" says that it has none."""
    progress_scale: float | None = None
    """The number that means a finished task, such as 1, 5 or 100."""
    preference_codes: str | None = None
    """The values that mean A, B and (optionally) a tie, in that order: `1,0,0.5`."""
    date_order: str | None = None
    """`dmy` or `mdy`, for dates such as 01/02/2025."""
    sheet: str | None = None
    """The sheet of a workbook, by name."""
    encoding: str = "utf-8"

    # The rest are for sheets of rollouts.
    success: str | None = None
    """The codes that mean success, such as `S` or `S,P=0.5`. Any other code is a failure."""
    empty: str | None = None
    """`skip` if a rollout that has no score or crashed does not count, or `fail` if it failed."""
    policy: Sequence[str] = ()
    """Read only these policies."""
    where: Sequence[str] = ()
    """Read only the rows that match, as `COLUMN=VALUE`. Two values for one column allow either."""
    by: Sequence[str] = ()
    """Columns to keep as conditions, however many values they have."""
    rollouts: int | None = None
    """How many rollouts each success rate is of, if the sheet does not say."""

    def __post_init__(self) -> None:
        if self.progress_scale is not None and not 0 < self.progress_scale < float("inf"):
            raise TableError("--progress-scale must be a number above 0, such as 1 or 100.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise TableError("--date-order must be dmy or mdy.")
        if self.empty not in (None, "skip", "fail"):
            raise TableError("--empty must be skip or fail.")
        if self.success is not None and not self.success.strip(", "):
            raise TableError("--success must name a code, such as --success S.")
        if not all("=" in each for each in self.where):
            raise TableError("--where must look like COLUMN=VALUE.")
        if self.rollouts is not None and self.rollouts < 1:
            raise TableError("--rollouts must be 1 or more.")


DEFAULTS = ReadOptions()
