"""Reading what the evaluator types. Each function raises ValueError with advice for them."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from robot_arena.evaluator.console import Annotate, SessionView
from robot_arena.wire.api.base import Feedback, Instruction
from robot_arena.wire.problems import plain

_OUTCOMES = {"s": 100.0, "success": 100.0, "f": 0.0, "fail": 0.0, "failure": 0.0}
_MAX_SECONDS = 86_400


def checked_task(text: str) -> str:
    return _checked_text(Instruction, text)


def checked_note(text: str) -> str:
    return _checked_text(Feedback, text)


def checked_reason(text: str) -> str:
    if not text:
        raise ValueError("A few words, please: the policies' reports are written from them.")
    return checked_note(text)


def percentage(text: str) -> float:
    if text.lower() in _OUTCOMES:
        return _OUTCOMES[text.lower()]
    number = _number(text.removesuffix("%"))
    if number is None or number > 100:
        raise ValueError("Type a number from 0 to 100, or s or f.")
    # Many labs score from 0 to 1.
    if 0 < number <= 1 and not text.endswith("%"):
        raise ValueError(f"The scale is 0 to 100. Type {number * 100:g}, or else {number:g}%.")
    return number


def stage(text: str, stages: Sequence[str]) -> float:
    """The percentage of the stages that was reached, given the last one's number or name."""
    shares = {str(count): 100 * count / len(stages) for count in range(len(stages) + 1)}
    named = zip(["none", *stages], shares.values(), strict=True)
    answers = _OUTCOMES | {name.casefold(): share for name, share in named} | shares
    if text.casefold() not in answers:
        raise ValueError(f"Type a stage's number, from 0 to {len(stages)}, or its name.")
    return answers[text.casefold()]


def failure(text: str, failures: Sequence[str]) -> str | None:
    """The reason with this number or name. An empty text skips it."""
    answers = {name.casefold(): name for name in failures}
    answers |= {str(number): name for number, name in enumerate(failures, 1)}
    if text and text.casefold() not in answers:
        raise ValueError(f"Type a number from 1 to {len(failures)}, or press Enter to skip.")
    return answers.get(text.casefold())


def noted(label: str, text: str) -> Annotate:
    return Annotate(label, {"note": checked_note(text) or None})


def marked(label: str, text: str, session: SessionView) -> Annotate:
    """The moment of a rollout's success, which becomes its time."""
    if session.played[label].score != 100:
        raise ValueError("Only a success has such a moment. Change the score first.")
    seconds = _number(text.removesuffix("s"))
    if not seconds or seconds > _MAX_SECONDS:
        raise ValueError("The moment must be some seconds after the rollout's start.")
    return Annotate(label, {"seconds": round(seconds, 3), "ended": "success"})


def _number(text: str) -> float | None:
    digits = text.strip().replace(",", ".")
    return float(digits) if digits.replace(".", "", 1).isdecimal() else None


def _checked_text(kind: Any, text: str) -> str:
    try:
        return str(TypeAdapter(kind).validate_python(text))
    except ValidationError as error:
        raise ValueError(f"The text {plain(error.errors()[0]['msg'])}.") from None
