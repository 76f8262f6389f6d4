"""What `compare` returns: a result that can show itself. Each library loads when it is needed."""

import os
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

from robot_arena.stats.comparing import result, tables

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_FRAMES = {
    "policy": ("policies", result.PolicyResult),
    "pair": ("pairs", result.PairResult),
    "task": ("tasks", result.TaskResult),
    "condition": ("conditions", result.ConditionResult),
    "failure": ("failures", result.FailureResult),
    "speed": ("speed", result.SpeedResult),
}
TABLES = tuple(_FRAMES)


@dataclass(frozen=True, kw_only=True)
class CompareResult(result.Result):
    """The answer to a goal's question, with its tables and figures."""

    def __str__(self) -> str:
        return "\n".join((self.summary, *self.notes))

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as JSON would give it back."""
        return asdict(self, dict_factory=_with_lists)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "CompareResult":
        """The inverse of `to_dict`."""
        from pydantic import TypeAdapter

        return TypeAdapter(cls).validate_python(stored)

    def to_rows(self, by: str = "policy") -> tuple[list[str], list[dict[str, Any]]]:
        """The columns and the rows of one of the `TABLES`."""
        if by not in _FRAMES:
            raise ValueError(f"The tables are by {', '.join(TABLES)}.")
        name, kind = _FRAMES[by]
        return [each.name for each in fields(kind)], list(map(vars, getattr(self, name)))

    def to_frame(self, by: str = "policy") -> "pd.DataFrame":
        """The table by `policy`, `pair`, `task`, `condition`, `failure` or `speed`."""
        import pandas as pd

        columns, rows = self.to_rows(by)
        return pd.DataFrame(rows, columns=columns)

    def to_markdown(self) -> str:
        return tables.markdown(self)

    def to_latex(self) -> str:
        return tables.latex(self)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The figure, which is also saved if a PDF, SVG or PNG file is named."""
        from robot_arena.stats.comparing.figures import result_figure
        from robot_arena.stats.plots import save

        return save(result_figure(self), path)

    def _repr_html_(self) -> str:
        return tables.html(self)


def _with_lists(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in items}
