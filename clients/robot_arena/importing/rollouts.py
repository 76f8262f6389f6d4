"""A past sheet of rollouts, as the request that keeps it as an experiment."""

from typing import Any

from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.rollouts.reader import Sources, read_rollouts
from robot_arena.sheets.tables import TableError
from robot_arena.stats.comparing.design import Question
from robot_arena.stats.comparing.engine import compare_rollouts
from robot_arena.wire.api.experiments import MAX_BUDGET

_ASKED = ("baseline", "margin", "confidence", "budget")
_COLUMNS = ("policy", "task", "score", "scene", "cycle", "cycle_rounds")


def past_experiment(
    name: str, table: Sources, options: ReadOptions = DEFAULTS, **design: Any
) -> dict[str, Any]:
    """Raises `TableError` for anything that `compare` would refuse."""
    rollouts = read_rollouts(table, options)
    if len(rollouts) > MAX_BUDGET:
        raise TableError(f"An experiment holds at most {MAX_BUDGET:,} rollouts.")
    asked = {key: value for key in _ASKED if (value := design.pop(key, None)) is not None}
    # An export's own budget and margin were fixed before its rollouts were run.
    fixed = {key: value for key, value in rollouts.settings.items() if key != "baseline"}
    result = compare_rollouts(rollouts, Question(**{**rollouts.settings, **asked, **fixed}))
    columns = {key: getattr(rollouts, key) for key in _COLUMNS}
    sheet = {key: values.tolist() for key, values in columns.items() if values is not None}
    sheet |= {"policies": rollouts.policies, "tasks": rollouts.tasks, "budget": result.budget}
    question = {key: getattr(result, key) for key in _ASKED[:-1]}
    return {"name": name, "sheet": sheet, **question, **design}
