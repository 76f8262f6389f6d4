"""A past sheet of rollouts, as the request that keeps it as an experiment."""

from typing import Any

import numpy as np

from robot_arena.sheets.options import DEFAULTS, ReadOptions
from robot_arena.sheets.rollouts.experiment import counted
from robot_arena.sheets.rollouts.reader import read_every_rollout
from robot_arena.sheets.rollouts.sources import Sources
from robot_arena.sheets.rollouts.table import Labels
from robot_arena.sheets.tables import TableError
from robot_arena.stats.comparing.design import Question
from robot_arena.stats.comparing.engine import compare_rollouts
from robot_arena.wire.api.designs import MAX_BUDGET
from robot_arena.wire.api.past_experiments import Sheet

_ASKED = tuple(vars(Question()))


def past_experiment(
    name: str, table: Sources, options: ReadOptions = DEFAULTS, **design: Any
) -> dict[str, Any]:
    """Raises `TableError` for anything that `compare` would refuse."""
    if len(every := read_every_rollout(table, options)) > MAX_BUDGET:
        raise TableError(f"An experiment holds at most {MAX_BUDGET:,} rollouts.")
    asked = {key: value for key in _ASKED if (value := design.pop(key, None)) is not None}
    # An export's own question was fixed before its rollouts were run.
    recorded = {key: value for key, value in every.settings.items() if key in _ASKED}
    if "baseline" in asked and recorded.get("goal", "best") == "best":
        recorded.pop("baseline", None)
    result = compare_rollouts(counted(every), Question(**asked | recorded))
    question = {key: getattr(result, key) for key in _ASKED}
    facts = {**vars(every), **every.settings, "budget": question.pop("budget")}
    sheet = {field: _as_json(facts.get(field)) for field in Sheet.model_fields}
    return {"name": name, "sheet": sheet, **question, **design}


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_json(each) for name, each in value.items()}
    if isinstance(value, Labels):
        return np.array([*value.names, None], object)[value.codes].tolist()
    return np.ma.masked_invalid(value).tolist() if isinstance(value, np.ndarray) else value
