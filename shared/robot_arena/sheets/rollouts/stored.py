"""Typed rollouts as JSON data and back, for an arena to keep an imported sheet."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_arena.sheets.rollouts.experiment import _labels
from robot_arena.sheets.rollouts.table import Doubt, Labels, Rollouts

_ARRAYS: dict[str, Any] = {
    **dict.fromkeys(("policy", "task", "scene", "cycle", "cycle_rounds"), np.intp),
    "score": float,
    "time": float,
    "crashed": bool,
}


def as_stored(table: Rollouts) -> dict[str, Any]:
    """The fields of the API's `Sheet`."""
    doubts = [
        {"cause": each.cause, "remedy": each.remedy, "table": _columns(each.table)}
        for each in table.doubts
    ]
    return _columns(table) | {"doubts": doubts, "task_count": table.settings.get("task_count")}


def _columns(table: Rollouts) -> dict[str, Any]:
    arrays = {name: getattr(table, name) for name in _ARRAYS}
    return {
        "policies": table.policies,
        "tasks": table.tasks,
        **{name: _listed(values) for name, values in arrays.items() if values is not None},
        "time_unit": table.time_unit,
        "failure": table.failure and _texts(table.failure),
        "conditions": {name: _texts(labels) for name, labels in table.conditions.items()},
        "measures": {name: _listed(values) for name, values in table.measures.items()},
    }


def from_stored(sheet: Mapping[str, Any]) -> Rollouts:
    arrays: dict[str, Any] = {
        name: np.array(sheet[name], kind)
        for name, kind in _ARRAYS.items()
        if sheet.get(name) is not None
    }
    return Rollouts(
        policies=tuple(sheet["policies"]),
        tasks=tuple(sheet["tasks"]),
        **arrays,
        time_unit=sheet.get("time_unit", "seconds"),
        failure=_labels(sheet["failure"]) if sheet.get("failure") else None,
        conditions={name: _labels(texts) for name, texts in sheet.get("conditions", {}).items()},
        measures={name: np.array(each, float) for name, each in sheet.get("measures", {}).items()},
        settings={"task_count": sheet["task_count"]} if sheet.get("task_count") else {},
        doubts=tuple(
            Doubt(**each | {"table": from_stored(each["table"])})
            for each in sheet.get("doubts", ())
        ),
    )


def _listed(values: Any) -> list[Any]:
    return [None if value != value else value for value in values.tolist()]


def _texts(labels: Labels) -> list[str | None]:
    return [None if code < 0 else str(labels.names[code]) for code in labels.codes.tolist()]
