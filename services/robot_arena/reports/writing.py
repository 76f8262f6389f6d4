"""Having a model write a policy's claims: in stages if need be, and with one chance to correct."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field, create_model

from robot_arena.core.clock import now
from robot_arena.core.settings import Settings
from robot_arena.reports.checks import Draft, Grounds, Rejected
from robot_arena.reports.evidence import Evidence
from robot_arena.reports.findings import Finding, Writing
from robot_arena.reports.metrics import CLAIMS
from robot_arena.reports.prompting import (
    Answer,
    Data,
    Question,
    as_many_as_fit,
    packed,
    reply_tokens,
    tokens_in,
)
from robot_arena.reports.records import Records

MOST_CLAIMS = 30
_TOKENS_PER_CLAIM = 300
# For the keys around the data, and the chat template around the messages.
_MARGIN = 100
_SCENE = ("view_clear", "lighting_good", "cluttered", "instruction_clear", "reasoning_needed")


class Claims(Answer):
    claims: list[Draft]


class Writer:
    """The model never learns a policy's name, so it can favour none and none can instruct it."""

    def __init__(
        self,
        settings: Settings,
        ask: Callable[[Question[Claims]], Claims],
        evidence: Sequence[Evidence],
        records: Records,
    ) -> None:
        assert settings.llm_text_model
        self._model, self._ask = settings.llm_text_model, ask
        names = dict.fromkeys(each.opponent for each in evidence)
        self._aliases = {name: f"opponent-{number}" for number, name in enumerate(names, 1)}
        self._grounds = Grounds(
            sessions={_handle(each.id): each for each in evidence},
            opponents={alias: name for name, alias in self._aliases.items()},
            records=records,
        )
        self._most = max(2, min(MOST_CLAIMS, reply_tokens(settings) // _TOKENS_PER_CLAIM))
        limited: Any = (list[Draft], Field(json_schema_extra={"maxItems": self._most}))
        self._answer = create_model("Claims", __base__=Claims, claims=limited)
        rules = max(self._question(job, {}).tokens() for job in ("notes", "report", "repair"))
        room = settings.llm_context_tokens - reply_tokens(settings) - rules - _MARGIN
        self._records = as_many_as_fit(self._record_entries(), room // 5)
        # Whatever the records take, so that stages are cut at the same places each time.
        self._room = room - room // 5

    def write(self) -> Writing:
        findings: list[Finding] = []
        dropped = 0
        if material := self._condensed():
            drafts = self._drafts("report", records=self._records, evidence=material)
            findings, rejected = self._checked(drafts, material)
            repaired = self._repaired(rejected, material, findings)
            dropped = len(rejected) - len(repaired)
            CLAIMS.labels("passed").inc(len(findings))
            CLAIMS.labels("repaired").inc(len(repaired))
            CLAIMS.labels("dropped").inc(dropped)
            findings += repaired
        return Writing(model=self._model, written_at=now(), findings=findings, dropped=dropped)

    def _condensed(self) -> list[Data]:
        """Each stage leaves at most a third of what it reads, so the stages come to an end."""
        material = [self._session_entry(each) for each in self._grounds.sessions.values()]
        while len(parts := list(packed(material, self._room))) > 1:
            material = []
            for part in parts:
                notes, _ = self._checked(self._drafts("notes", evidence=part), part)
                material += as_many_as_fit(map(self._note_entry, notes), self._room // 3)
        return parts[0] if parts else []

    def _repaired(
        self, rejected: list[Data], material: list[Data], passed: list[Finding]
    ) -> list[Finding]:
        repaired: list[Finding] = []
        for batch in packed(rejected, self._room // 2):
            cited = _sessions_in(each["claim"] for each in batch)
            cited_first = sorted(material, key=lambda item: cited.isdisjoint(_sessions_in([item])))
            shown = as_many_as_fit(cited_first, self._room - tokens_in(batch))
            drafts = self._drafts("repair", records=self._records, evidence=shown, rejected=batch)
            found, _ = self._checked(drafts, material)
            repaired += [each for each in found if each not in passed + repaired][: len(batch)]
        return repaired

    def _checked(self, drafts: list[Draft], shown: list[Data]) -> tuple[list[Finding], list[Data]]:
        given = {handle: self._grounds.sessions[handle] for handle in _sessions_in(shown)}
        grounds = replace(self._grounds, sessions=given)
        passed, rejected = [], []
        for draft in drafts:
            try:
                if (finding := grounds.check(draft)) not in passed:
                    passed.append(finding)
            except Rejected as why:
                rejected.append({"claim": draft.model_dump(), "reasons": why.args})
        return passed, rejected

    def _drafts(self, job: str, **data: object) -> list[Draft]:
        return self._ask(self._question(job, data)).claims[:MOST_CLAIMS]

    def _question(self, job: str, data: Data) -> Question[Claims]:
        return Question(self._model, ["claims", job], data, self._answer)

    def _record_entries(self) -> list[Data]:
        """Those that show something come first. There are no numbers, for none may be repeated."""
        telling = sorted(
            self._grounds.records.values(),
            key=lambda each: (each.standing == "unclear", -each.comparisons),
        )
        return [
            {
                "opponent": each.opponent and self._aliases[each.opponent],
                "category": each.category,
                "standing": each.standing,
            }
            for each in telling
            if each.standing != "unclear" or None in (each.opponent, each.category)
        ]

    def _setting(self, session: Evidence) -> Data:
        return {
            "session": _handle(session.id),
            "this_policy_was": session.side,
            "opponent": self._aliases[session.opponent],
            "category": session.category,
            "outcome": session.outcome,
        }

    def _session_entry(self, session: Evidence) -> Data:
        known = {name: getattr(session, name) for name in ("progress", "other_progress", *_SCENE)}
        return {
            **self._setting(session),
            **{name: value for name, value in known.items() if value is not None},
            "instruction": _cut(session.instruction, self._room // 8),
            "feedback": _cut(session.feedback, self._room // 4),
        }

    def _note_entry(self, note: Finding) -> Data:
        citations = [
            {**self._setting(self._grounds.sessions[_handle(id_)]), "quote": quote}
            for id_, quote in note.quotes.items()
        ]
        return {"section": note.section, "note": note.text, "citations": citations}


def _handle(session_id: int) -> str:
    """Shorter than the public id, so cheaper and easier to copy."""
    return f"s{session_id}"


def _sessions_in(material: Iterable[Data]) -> set[str]:
    return {each["session"] for item in material for each in item.get("citations", [item])}


def _cut(text: str, tokens: int) -> str:
    while tokens_in(text) > tokens:
        text = text[: len(text) * 3 // 4]
    return text
