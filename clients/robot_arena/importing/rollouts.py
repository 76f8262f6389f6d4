"""A past sheet of rollouts, as the request that keeps it as an experiment."""

from typing import Any

from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.rollouts.reader import Sources, read_rollouts
from robot_arena.sheets.rollouts.stored import as_stored
from robot_arena.sheets.tables import TableError
from robot_arena.stats.comparing.design import Question
from robot_arena.stats.comparing.engine import compare_rollouts
from robot_arena.wire.api.experiments import MAX_BUDGET

_ASKED = tuple(vars(Question()))


def past_experiment(
    name: str, table: Sources, options: ReadOptions = DEFAULTS, **design: Any
) -> dict[str, Any]:
    """Raises `TableError` for anything that `compare` would refuse."""
    rollouts = read_rollouts(table, options)
    if len(rollouts) > MAX_BUDGET:
        raise TableError(f"An experiment holds at most {MAX_BUDGET:,} rollouts.")
    asked = {key: value for key in _ASKED if (value := design.pop(key, None)) is not None}
    # An export's own question was fixed before its rollouts were run.
    recorded = {key: value for key, value in rollouts.settings.items() if key in _ASKED}
    baseline = {"baseline": asked["baseline"]} if "baseline" in asked else {}
    is_best = recorded.get("goal", "best") == "best"
    result = compare_rollouts(
        rollouts, Question(**asked | recorded | (baseline if is_best else {}))
    )
    question = {key: getattr(result, key) for key in _ASKED}
    sheet = as_stored(rollouts) | {"budget": question.pop("budget")}
    return {"name": name, "sheet": sheet, **question, **design}
