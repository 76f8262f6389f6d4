"""How well a model reads feedback, against model-labelled sessions of the RoboArena paper."""

import csv
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from robot_arena.core.database.schema import migrate
from robot_arena.core.events.delivery import Park, Postpone
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.core.settings.reports import ReportSettings
from robot_arena.errors import UserError
from robot_arena.reports.model.endpoint import BadReply
from robot_arena.reports.reading.behaviours import load_behaviours
from robot_arena.reports.reading.readings import read_feedback

_ATTEMPTS = 3
_LONGEST_WAIT_SECONDS = 60

Mentions = set[tuple[str, str, str]]
"""Each is a session's id, a label and a behaviour."""


@dataclass(frozen=True, kw_only=True)
class Score:
    behaviour: str
    reference: int
    found: int
    both: int
    precision: float | None
    recall: float | None
    wrong_side: int
    """Those found that the reference has only for the other policy."""


def reference() -> dict[str, Mentions]:
    """The mentions of each session in the reference."""
    with Path(__file__).with_name("reference.csv").open(encoding="utf-8") as file:
        return {
            (id_ := row["session_id"]): {
                (id_, label, name) for label in "AB" for name in row[label].split(";") if name
            }
            for row in csv.DictReader(file)
        }


def score_model(
    settings: Settings, feedback: Mapping[str, str], note: Callable[[str], None]
) -> list[Score]:
    """The score over all behaviours, then each one's. `feedback` is by session id."""
    if not (settings.llm_url and settings.llm_text_model):
        raise UserError("set ARENA_LLM_URL and ARENA_LLM_TEXT_MODEL")
    sessions = reference()
    if missing := sessions.keys() - feedback.keys():
        raise UserError(
            f"the table lacks {len(missing)} of the reference's {len(sessions)} sessions; import "
            "the RoboArena paper's data, and give what `arena export` then writes"
        )
    found: Mentions = set()
    # Stores of its own, so that it neither touches an arena nor spends its budget.
    with tempfile.TemporaryDirectory() as home:
        endpoint = {name: getattr(settings, name) for name in ReportSettings.model_fields}
        runtime = Runtime.open(Settings.model_construct(home=Path(home), **endpoint))
        migrate(runtime.database)
        for number, id_ in enumerate(sessions, 1):
            found |= {(id_, *key) for key in _read(runtime, feedback[id_].strip())}
            if number % 10 == 0:
                note(f"Read {number} of {len(sessions)} sessions.")
    expected: Mentions = set().union(*sessions.values())
    return [_score(name, expected, found) for name in (None, *load_behaviours().names)]


def _read(runtime: Runtime, feedback: str, attempt: int = 1) -> dict[tuple[str, str], str]:
    try:
        return read_feedback(runtime, load_behaviours(), feedback, "AB")
    except (Park, Postpone, BadReply) as error:
        seconds = error.seconds if isinstance(error, Postpone) else 0
        if isinstance(error, Park) or attempt == _ATTEMPTS or seconds > _LONGEST_WAIT_SECONDS:
            raise UserError(str(error)) from None
    time.sleep(seconds)
    return _read(runtime, feedback, attempt + 1)


def _score(behaviour: str | None, expected: Mentions, found: Mentions) -> Score:
    expected, found = ({m for m in each if behaviour in (None, m[2])} for each in (expected, found))
    swapped = {(id_, "B" if label == "A" else "A", name) for id_, label, name in expected}
    both = len(expected & found)
    return Score(
        behaviour=behaviour or "all",
        reference=len(expected),
        found=len(found),
        both=both,
        precision=both / len(found) if found else None,
        recall=both / len(expected) if expected else None,
        wrong_side=len((found - expected) & swapped),
    )
