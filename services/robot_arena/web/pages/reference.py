"""The API reference, from the broker's OpenAPI description."""

from collections import defaultdict
from typing import Any

from flask import Blueprint, render_template
from pydantic import RootModel

from robot_arena.web import api

_Description = RootModel[dict[str, Any]]

blueprint = Blueprint("reference", __name__)


@blueprint.get("/reference")
def index() -> str:
    description = api.get(_Description, "/openapi.json").root
    groups: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for path, operations in sorted(description["paths"].items()):
        for method, operation in operations.items():
            groups[operation["tags"][0]].append(operation | {"method": method, "path": path})
    return render_template(
        "reference.html",
        groups=sorted(groups.items()),
        schemas=sorted(description["components"]["schemas"].items()),
    )
