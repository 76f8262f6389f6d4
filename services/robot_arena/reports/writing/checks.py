"""The checks that a model's claim must pass before it is published."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from robot_arena.reports.reading.sentences import LONGEST_SENTENCE
from robot_arena.reports.writing.evidence import Evidence
from robot_arena.reports.writing.findings import SECTIONS, SUMMARY, Comparison, Finding
from robot_arena.reports.writing.records import Records

LONGEST_TEXT = 400
LONGEST_QUOTE = LONGEST_SENTENCE
MOST_CITATIONS = 3

_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb", '\'\'"""""')
_QUOTED = re.compile(r"""\"([^"]+)"|(?<!\w)'(.+?)'(?!\w)""")
# Prose cannot be checked against the counts, so whatever needs that check is kept out of it.
_FORBIDDEN = {
    "states a number": re.compile(
        r"%|\b(zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(thir|four|fif|six|seven|eigh|nine)teen"
        r"|(twen|thir|for|fif|six|seven|eigh|nine)ty|(hundred|thousand|dozen|quarter|fifth|tenth)s?"
        r"|(a|one)[ -]third|(?<!in )half|twice|thrice|per ?cent\w*|majority"
        r"|(one|single|every|all|most)( of)?( its| the| these)?"
        r" (session|trial|episode|comparison|evaluation|rollout)s?)\b",
        re.IGNORECASE,
    ),
    "compares policies, which only the comparison field may do": re.compile(
        r"\b(better|best|worse|worst|(out|under)-?(perform|class|score|do|did|rank|match|shin)\w*"
        r"|beat(s|en|ing)?|(un)?defeat\w*|unbeaten|superior|inferior|equals?|equivalent|on (a )?par"
        r"|comparabl\w|compared|surpass\w*|dominat\w*|(strong|weak)(er|est)|ahead of|lags|trails"
        r"|(?<!rather )(?<!other )than|wins?|winn(er|ing)|won(?!')|losses"
        r"|(los(e|es|t|ing)|tie[sd]?)(?=[.,;]|$| (to|against|with|often|in|on)\b)"
        r"|prefer(red)?|favou?r(ed|ite)|(success|failure) rates?|top[ -]perform\w*|exceed\w*"
        r"|as (good|bad|strong|weak) as|(do|does|did|performs?) as \w+ as|f(all|alls|ell) behind"
        r"|(more|less|most|least|as) (reliabl|capabl|successful|accurat|robust|effective)\w*"
        r"|the (rest|field)(?! of)|competition|alternatives"
        r"|rank(s|ed|ing)|leaderboard|(opponent|rival|competitor|peer|baseline)s?"
        r"|(other|another) (policy|model|system)s?|policies|the others)\b",
        re.IGNORECASE,
    ),
    "calls a policy by its letter": re.compile(r"\b(?i:policy) A\b|(?<=[a-z,] )A\b|\bB\b"),
    "holds markup or a link": re.compile(r"[<>`@]|\]\(|\*\*|://|\bwww\.|&#?\w+;"),
}


class Cited(BaseModel):
    session: str
    quote: str | None


class Draft(BaseModel):
    """A claim before the checks."""

    section: str
    text: str
    citations: list[Cited]
    comparison: Comparison | None


class Rejected(Exception):
    """A claim failed the checks. The arguments are the reasons, in words for the model."""


@dataclass(frozen=True)
class Checker:
    """Checks claims against the sessions that a model was shown, by the ids that it saw."""

    sessions: Mapping[str, Evidence]
    records: Records

    def check(self, draft: Draft) -> Finding:
        """The claim as it is stored. Raises `Rejected` with every fault."""
        text = " ".join(draft.text.split())
        if problems := [
            *self._citation_problems(draft),
            *self._comparison_problems(draft),
            *self._text_problems(text, draft),
        ]:
            raise Rejected(*problems)
        quotes: dict[int, str | None] = {}
        for cited in draft.citations:
            session = self.sessions[cited.session]
            quotes[session.id] = quotes.get(session.id) or passage(cited.quote, session.feedback)
        return Finding(section=draft.section, text=text, comparison=draft.comparison, quotes=quotes)

    def _citation_problems(self, draft: Draft) -> Iterator[str]:
        if not 1 <= len(draft.citations) <= MOST_CITATIONS:
            yield f"it must cite from 1 to {MOST_CITATIONS} sessions"
        for cited in draft.citations[:MOST_CITATIONS]:
            if (session := self.sessions.get(cited.session)) is None:
                yield f"{cited.session[:40]} is not among the sessions given"
            elif cited.quote and len(cited.quote) > LONGEST_QUOTE:
                yield f"the quote from {cited.session} is over {LONGEST_QUOTE} characters"
            elif cited.quote and not passage(cited.quote, session.feedback):
                yield f"the quote is not in the feedback of {cited.session}"

    def _comparison_problems(self, draft: Draft) -> Iterator[str]:
        if (said := draft.comparison) is None:
            if draft.section == "comparison":
                yield "a claim in this section needs a comparison"
            return
        if (found := self.records.get((said.opponent, said.category))) is None:
            yield "there is no record for that opponent and category"
            return
        if found.standing != said.standing:
            yield f"the counts give the standing {found.standing}, not {said.standing}"
        for name, session in self._cited(draft).items():
            if said.opponent not in (None, session.opponent):
                yield f"{name} was against another opponent"
            if said.category not in (None, session.category):
                yield f"{name} is of another category"

    def _text_problems(self, text: str, draft: Draft) -> Iterator[str]:
        if draft.section not in (SUMMARY, *SECTIONS):
            yield "there is no such section"
        if not (0 < len(text) <= LONGEST_TEXT and text.isprintable()):
            yield f"the text must be from 1 to {LONGEST_TEXT} printable characters"
            return
        plain = unicodedata.normalize("NFKC", text).translate(_STRAIGHT)
        if any(map(str.isnumeric, text)):
            yield "the text states a number"
        for fault, pattern in _FORBIDDEN.items():
            if found := pattern.search(plain):
                yield f"the text {fault}: {found[0]}"
        # A policy may be called "a" or "the", and such a word is no mention of it.
        opponents = {opponent for opponent, _ in self.records if opponent}
        names = (name for name in opponents if len(name) > 3 or not name.isalpha())
        if any(passage(name, plain) for name in names):
            yield "the text names another policy"
        sources = [
            s for each in self._cited(draft).values() for s in (each.feedback, each.instruction)
        ]
        for double, single in _QUOTED.findall(plain):
            if not any(passage((double or single).rstrip(".,"), source) for source in sources):
                yield "words in quotation marks are not from a cited session"

    def _cited(self, draft: Draft) -> dict[str, Evidence]:
        names = (cited.session for cited in draft.citations[:MOST_CITATIONS])
        return {name: self.sessions[name] for name in names if name in self.sessions}


def may_be_repeated(text: str) -> bool:
    """Whether a claim could use these words: they hold no number, comparison or markup."""
    return not any(map(str.isnumeric, text)) and not any(
        p.search(text) for p in _FORBIDDEN.values()
    )


def passage(quote: str | None, source: str) -> str | None:
    """The source's own spelling of a quote that differs at most in case, spacing and quote marks.

    It must be whole words: "able to" is not in "unable to", nor "it can" in "it can't".
    """
    if not (words := (quote or "").translate(_STRAIGHT).split()):
        return None
    pattern = r"\s+".join(map(re.escape, words))
    start = r"(?<![a-z0-9])" if words[0][0].isascii() and words[0][0].isalnum() else ""
    end = r"(?!'?[a-z0-9])" if words[-1][-1].isascii() and words[-1][-1].isalnum() else ""
    found = re.search(start + pattern + end, source.translate(_STRAIGHT), re.IGNORECASE)
    return source[found.start() : found.end()] if found else None
