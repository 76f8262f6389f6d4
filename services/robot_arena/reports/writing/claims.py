"""Having a model write a claim on each topic: one request, and one more to correct failures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import Field, create_model

from robot_arena.core.clock import now
from robot_arena.core.settings import Settings
from robot_arena.reports.metrics import CLAIMS
from robot_arena.reports.model.prompting import (
    Answer,
    Data,
    Question,
    how_many_fit,
    reply_tokens,
    room_left,
)
from robot_arena.reports.writing.checks import MOST_CITATIONS, problems_of
from robot_arena.reports.writing.evidence import Quote
from robot_arena.reports.writing.findings import Comparison, Finding, Writing
from robot_arena.reports.writing.records import Records
from robot_arena.reports.writing.topics import Topic

# One sentence with no digit, markup, quotation mark or policy's letter.
_TEXT_PATTERN = r"^It [a-z ,'-]{10,240}\.$"
_TOKENS_PER_CLAIM = 100

_EXAMPLE = (
    {
        "spilled": {
            "how often": "sometimes",
            "1": "It tipped the jug too early and the rice went on the table.",
            "2": "it spilled the beans next to the pot",
        },
        "overall": {
            "3": "It found the right drawer at once.",
            "4": "but it let the handle slip 2 times",
        },
    },
    {
        "spilled": {
            "text": "It sometimes pours too early, so the contents land beside the container.",
            "cites": ["1", "2"],
        },
        "overall": {
            "text": "It finds its target quickly, but its grip can slip.",
            "cites": ["3", "4"],
        },
    },
)


class Writer:
    """Writes one policy's claims. The model sees no policy's name, so it can favour none."""

    def __init__(
        self,
        settings: Settings,
        ask: Callable[[Question[Answer]], Answer],
        topics: Sequence[Topic],
        records: Records,
    ) -> None:
        assert settings.llm_text_model
        self._settings, self._model = settings, settings.llm_text_model
        self._ask, self._records = ask, records
        self._topics = {topic.name: topic for topic in topics}
        # By topic, under numbers that run through the whole request.
        self._quotes: dict[str, dict[str, Quote]] = {}
        for topic in topics:
            first = sum(map(len, self._quotes.values())) + 1
            self._quotes[topic.name] = {str(n): q for n, q in enumerate(topic.quotes, first)}

    def write(self) -> Writing:
        # The start, so that a correction made while the model writes counts as later.
        started = now()
        passed, rejected = self._attempt({name: self._entry(name) for name in self._topics})
        again = {name: self._entry(name) | {"rejected": why} for name, why in rejected.items()}
        repaired, _ = self._attempt(again)
        dropped = len(rejected) - len(repaired)
        CLAIMS.labels("passed").inc(len(passed))
        CLAIMS.labels("repaired").inc(len(repaired))
        CLAIMS.labels("dropped").inc(dropped)
        return Writing(
            model=self._model, written_at=started, findings=passed + repaired, dropped=dropped
        )

    def _attempt(self, entries: Mapping[str, Data]) -> tuple[list[Finding], dict[str, list[str]]]:
        """Ask about as many topics as fit. Returns the sound claims, and the others' faults."""
        most = min(
            how_many_fit(entries.items(), room_left(self._settings, self._question({}))),
            reply_tokens(self._settings) // _TOKENS_PER_CLAIM,
        )
        passed, rejected = [], {}
        if shown := dict(list(entries.items())[:most]):
            for name, claim in self._ask(self._question(shown)).model_dump(by_alias=True).items():
                if not claim:
                    continue
                text, cites = " ".join(claim["text"].split()), dict.fromkeys(claim["cites"])
                if problems := list(problems_of(text, cites, self._quotes[name], self._records)):
                    # Without the text itself, which a small model would only copy.
                    rejected[name] = problems
                else:
                    quotes = [self._quotes[name][number] for number in cites]
                    passed.append(_finding(self._topics[name], text, quotes))
        return passed, rejected

    def _entry(self, name: str) -> Data:
        topic, entry = self._topics[name], {}
        if topic.count:
            rate = topic.count.own.rate
            entry["how often"] = "often" if rate >= 0.25 else "sometimes"
        if topic.record and topic.record.category:
            entry["kind of task"] = topic.record.category
        return entry | {number: quote.shown for number, quote in self._quotes[name].items()}

    def _question(self, entries: Data) -> Question[Answer]:
        """The reply has a key for each topic, whose claim can cite only that topic's numbers."""
        fields: dict[str, Any] = {}
        for place, name in enumerate(entries):
            # Stated in the schema and enforced by the checks, so one claim cannot sink the rest.
            numbers: Data = {"type": "string", "enum": list(self._quotes[name])}
            cites: Data = {"items": numbers, "minItems": 1, "maxItems": MOST_CITATIONS}
            claim = create_model(
                f"Claim{place}",
                __base__=Answer,
                text=(str, Field(json_schema_extra={"pattern": _TEXT_PATTERN})),
                cites=(list[str], Field(json_schema_extra=cites)),
            )
            fields[f"topic{place}"] = (claim | None, Field(alias=name))
        answer = create_model("Claims", __base__=Answer, **fields)
        return Question(self._model, "report", entries, answer, examples=[_EXAMPLE])


def _finding(topic: Topic, text: str, quotes: Sequence[Quote]) -> Finding:
    return Finding(
        section=topic.section,
        text=text,
        comparison=topic.record and Comparison.model_validate(topic.record, from_attributes=True),
        behaviour=topic.count and topic.count.behaviour,
        quotes={quote.session.id: quote.text for quote in quotes},
    )
