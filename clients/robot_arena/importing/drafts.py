"""What every reader makes, and from that the sessions that the arena will take."""

import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from robot_arena.importing.tally import Tally, Unusable
from robot_arena.wire.api.imports import UNKNOWN_ORGANIZATION, ImportedEpisode, ImportedSession
from robot_arena.wire.api.sessions import LABELS
from robot_arena.wire.official import FileKind
from robot_arena.wire.problems import plain


@dataclass(eq=False)
class Draft:
    where: str
    cells: dict[str, Any]
    """The fields of `ImportedSession` or `ImportedEpisode`. An unreadable one is `Unusable`."""
    episodes: list["Draft"] = field(default_factory=list)
    files: dict[tuple[str, FileKind], Path] = field(default_factory=dict)
    """A session's, by their episode's label and their kind."""
    place: int | None = None
    """Its row's place in a table that gives it no UUID. `session_id` is then the table's own."""
    session: ImportedSession = field(init=False)
    """Set by `check`."""

    def leave(self, why: Unusable, tally: Tally) -> None:
        tally.leave("sessions", self.where, why, episodes=len(self.episodes), files=len(self.files))


@dataclass
class Source:
    format: str
    drafts: list[Draft]
    open_source: dict[str, bool | None] = field(default_factory=dict)
    places_left: set[int | None] = field(default_factory=set)
    """The places of a table's rows that could not be taken."""


def check(source: Source, tally: Tally) -> list[Draft]:
    """The drafts that are valid sessions, each once."""
    copies, checked = defaultdict(list), []
    for draft in source.drafts:
        try:
            draft.session = _session(draft, tally)
            copies[draft.session.session_id].append(draft)
        except Unusable as why:
            draft.leave(why, tally)
            source.places_left.add(draft.place)
    for drafts in copies.values():
        agree = len({_verdict(draft.session) for draft in drafts}) == 1
        checked += drafts[:1] if agree else []
        reason = "repeats an earlier row" if agree else "rows with the same id disagree"
        for draft in drafts[1:] if agree else drafts:
            draft.leave(Unusable(reason), tally)
    return checked


def _verdict(session: ImportedSession) -> object:
    scores = frozenset((episode.label, episode.progress) for episode in session.episodes)
    return session.policy_a, session.policy_b, session.state, session.preference, scores


def _session(draft: Draft, tally: Tally) -> ImportedSession:
    if not (draft.cells.get("policy_a") and draft.cells.get("policy_b")):
        raise Unusable("policy A or B is missing")
    episodes, left = [], []
    for episode in draft.episodes:
        try:
            episodes.append(_valid(ImportedEpisode, episode.cells))
        except Unusable as why:
            # Taken without A or B it would not count, and the fault would go unnoticed.
            if (label := episode.cells["label"]) in LABELS:
                at = "" if episode.where.startswith(draft.where) else f" in {episode.where}"
                raise Unusable(why.reason, f"episode {label}{at}, {why.detail}") from None
            left.append((episode, why))
    cells = draft.cells | {"episodes": episodes}
    cells["organization"] = organization = cells.get("organization") or UNKNOWN_ORGANIZATION
    cells["evaluator"] = cells.get("evaluator") or f"unknown at {organization}"[:200]
    cells |= {} if draft.place is None else {"session_id": str(uuid.uuid4())}
    session: ImportedSession = _valid(ImportedSession, cells)
    for episode, cause in left:
        files = [draft.files.pop(key) for key in [*draft.files] if key[0] == episode.cells["label"]]
        tally.leave("episodes", episode.where, cause, files=len(files))
        draft.episodes.remove(episode)
    return session


def _valid(model: type[BaseModel], cells: dict[str, Any]) -> Any:
    for cell in cells.values():
        if isinstance(cell, Unusable):
            raise cell
    try:
        return model(**{key: cell for key, cell in cells.items() if cell not in (None, "")})
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"]:
            raise Unusable(f"unusable {first['loc'][0]}", plain(first["msg"])) from None
        raise Unusable(plain(first["msg"])) from None
