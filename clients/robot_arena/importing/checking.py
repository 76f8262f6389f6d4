"""From drafts to sessions that the arena will take, with a reason for each one left."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from robot_arena.importing import cells
from robot_arena.importing.drafts import Draft, Source
from robot_arena.importing.tally import Tally, Unusable
from robot_arena.wire.api.imports import (
    UNKNOWN_ORGANIZATION,
    ImportedEpisode,
    ImportedSession,
    policy_key,
)
from robot_arena.wire.api.sessions import LABELS
from robot_arena.wire.official import FileKind
from robot_arena.wire.problems import plain

SESSION_LEFT = "its session was left"

_POLICIES = ("policy", "policy_a", "policy_b")
_READ = ("created_at", "closed_at", "progress")
_TIDY: dict[str, Callable[[object], object]] = {
    "instruction": cells.prose,
    "feedback": cells.prose,
    "preference": cells.preference,
    "success": cells.flag,
    "steps": cells.steps,
    "camera": cells.camera,
}

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Checked:
    where: str
    session: ImportedSession
    files: dict[tuple[str, FileKind], Path]
    place: int | None = None
    row_id: str = ""
    """With `place`, the id that a table gives it, if any."""


def check(source: Source, tally: Tally) -> list[Checked]:
    _respell_policies(source)
    copies: dict[str, list[Checked]] = {}
    for draft in source.drafts:
        try:
            checked = _session(draft, tally)
        except Unusable as why:
            tally.leave("sessions", draft.where, why)
            source.places_left.update([] if draft.place is None else [draft.place])
            tally.add("episodes", "left", SESSION_LEFT, len(draft.episodes))
            tally.add("files", "left", SESSION_LEFT, sum(len(e.files) for e in draft.episodes))
            continue
        copies.setdefault(checked.session.session_id, []).append(checked)
    return list(_without_repeats(copies, tally))


def leave_whole(checked: Checked, why: Unusable, tally: Tally) -> None:
    tally.leave("sessions", checked.where, why)
    tally.add("episodes", "left", SESSION_LEFT, len(checked.session.episodes))
    tally.add("files", "left", SESSION_LEFT, len(checked.files))


def _respell_policies(source: Source) -> None:
    """The arena keeps the first spelling that it sees, so send only the commonest."""
    owners = (each.cells for draft in source.drafts for each in (draft, *draft.episodes))
    named = [(own, key) for own in owners for key in _POLICIES if isinstance(own.get(key), str)]
    uses = Counter(own[key] for own, key in named)
    rarest_first = sorted(uses, key=lambda name: (uses[name], -len(name), name.isascii(), name))
    keys = {name: policy_key(cells.word(name)) for name in rarest_first}
    usual = {key: name for name, key in keys.items()}
    for own, key in named:
        own[key] = usual[keys[own[key]]]


def _without_repeats(copies: dict[str, list[Checked]], tally: Tally) -> Iterator[Checked]:
    for first, *others in copies.values():
        if all(_verdict(other) == _verdict(first) for other in others):
            yield first
            why, left = Unusable("repeats an earlier row"), others
        else:
            why, left = Unusable("rows with the same id disagree"), [first, *others]
        for checked in left:
            leave_whole(checked, why, tally)


def _verdict(checked: Checked) -> object:
    session = checked.session
    scores = {episode.label: episode.progress for episode in session.episodes}
    return session.policy_a, session.policy_b, session.state, session.preference, scores


def _session(draft: Draft, tally: Tally) -> Checked:
    values = _tidied(draft)
    if not {"policy_a", "policy_b"} <= values.keys():
        raise Unusable("policy A or B is missing")
    episodes, left = [], []
    files: dict[tuple[str, FileKind], Path] = {}
    for episode in draft.episodes:
        label = episode.cells["label"]
        try:
            episodes.append(_valid(ImportedEpisode, _tidied(episode)))
            files |= {(label, kind): path for kind, path in episode.files.items()}
        except Unusable as why:
            # Taken without A or B it would not count, and the fault would go unnoticed.
            if label in LABELS:
                at = "" if episode.where.startswith(draft.where) else f" in {episode.where}"
                raise Unusable(why.reason, f"episode {label}{at}, {why.detail}") from None
            left.append((episode, why))
    organization = values.setdefault("organization", UNKNOWN_ORGANIZATION)
    values.setdefault("evaluator", f"unknown at {organization}"[:200])
    new_id = {} if draft.place is None else {"session_id": str(uuid.uuid4())}
    session = _valid(ImportedSession, values | new_id | {"episodes": episodes})
    for episode, cause in left:
        tally.leave("episodes", episode.where, cause)
        tally.add("files", "left", "its episode was left", len(episode.files))
    return Checked(draft.where, session, files, draft.place, values.get("session_id", ""))


def _tidied(draft: Draft) -> dict[str, Any]:
    """The cells that are not empty."""
    values = {}
    for key, cell in draft.cells.items():
        if isinstance(cell, Unusable):
            raise cell
        values[key] = cell if key in _READ else _TIDY.get(key, cells.word)(cell)
    return {key: value for key, value in values.items() if value not in (None, "")}


def _valid(model: type[Model], values: dict[str, Any]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"]:
            raise Unusable(f"unusable {first['loc'][0]}", plain(first["msg"])) from None
        raise Unusable(plain(first["msg"])) from None
