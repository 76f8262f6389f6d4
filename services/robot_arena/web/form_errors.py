"""The API's error messages, reworded for the person who filled in a form."""

import re

from robot_arena.web import wording
from robot_arena.wire.api.base import Problem

# By the API's name for a field, where the form's label is not that name in plain words.
LABELS = {
    "authorization": "Authorization header",
    "category": "Task category",
    "email": "E-mail address",
    "image_resolution": "Image height and width",
    "kinds": "Credentials",
    "n_external_cameras": "External cameras",
    "openpi_config": "openpi server",
    "platform": "Robot platform",
    "preference": "What the evaluator meant",
    "rows": "Rows of a chunk to play",
    "same_weights": "Weights",
    "since": "From",
    "until": "To",
    "url": "Server address",
    "void": "",
    "void.evaluator": "Which one",
    "void.organization": "Which one",
    "void.session_id": "Which one",
    "void.until": "Before",
}

_BLANK = ("is required", "must not be empty")
_NEXT_FIELD = re.compile(r"; (?=[^\s:]+: )")
_FIELD_AND_CAUSE = re.compile(r"([^\s:]+): (.*)", re.DOTALL)


def in_form_words(problem: Problem) -> str:
    """The message, with the form's labels for the API's field names."""
    if problem.field is None:
        return problem.message
    if problem.code == "not_found":  # it names what is missing, so a label adds nothing
        return problem.message.removeprefix(f"{problem.field}: ")
    parts = _NEXT_FIELD.split(problem.message) if problem.code == "invalid" else [problem.message]
    return " ".join(dict.fromkeys(wording.sentence(_reworded(part)) for part in parts))


def _reworded(part: str) -> str:
    if not (match := _FIELD_AND_CAUSE.fullmatch(part)):
        return part
    label, cause = _label(match[1]), match[2]
    cause = "must be filled in" if cause in _BLANK else cause
    return f"{label}: {cause}" if label else cause


def _label(path: str) -> str:
    # A path also holds list positions, and the names of a union's members.
    name = next(filter(str.isidentifier, reversed(path.split("."))), "")
    return LABELS.get(path, LABELS.get(name, wording.words(name)))
