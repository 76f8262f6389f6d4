"""What APIFlask leaves out of the API's description: further replies' models, and raw bodies."""

from typing import Any

from pydantic import BaseModel

_REFERENCE = "#/components/schemas/{model}"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_RAW_BODY = {"required": True, "content": {"application/octet-stream": _BINARY}}

_models: set[type[BaseModel]] = set()


def pending(model: type[BaseModel]) -> dict[int, Any]:
    """The reply while the ranking worker computes the answer."""
    description = "Being computed. Ask again after Retry-After seconds."
    return {202: {"description": description, "content": {"application/json": {"schema": model}}}}


def file_of(*media_types: str, ranges: bool = False) -> dict[int, Any]:
    """The replies of a route that sends a file."""
    content = dict.fromkeys(media_types, _BINARY)
    replies = {200: "The file.", 206: "The range asked for."} if ranges else {200: "The file."}
    return {status: {"description": text, "content": content} for status, text in replies.items()}


def with_references(part: Any) -> Any:
    """A piece of the description, each model in it replaced by a reference."""
    if isinstance(part, dict):
        return {key: with_references(value) for key, value in part.items()}
    if isinstance(part, type) and issubclass(part, BaseModel):
        _models.add(part)
        return {"$ref": _REFERENCE.format(model=part.__name__)}
    return part


def complete(description: Any) -> Any:
    schemas = description["components"]["schemas"]
    for model in sorted(_models, key=lambda model: model.__name__):
        if (name := model.__name__) not in schemas:
            nested = _REFERENCE.replace("{model}", f"{name}.{{model}}")
            schemas[name] = model.model_json_schema(ref_template=nested)
            parts = schemas[name].pop("$defs", {})
            schemas.update({f"{name}.{key}": part for key, part in parts.items()})
    for path, operations in description["paths"].items():
        if path.endswith("/files/{kind}"):
            operations["put"]["requestBody"] = _RAW_BODY
    return description
