"""The checks that a model's claim must pass before it is published."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping

from robot_arena.reports.writing.evidence import Quote
from robot_arena.reports.writing.records import Records

LONGEST_TEXT = 400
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


def problems_of(
    text: str, cites: Collection[str], quotes: Mapping[str, Quote], records: Records
) -> Iterator[str]:
    """Why a claim cannot be published, in words for the model.

    `quotes` are those that it was shown, by their numbers. A model only chooses among them, so a
    claim's quotations and its comparison are the arena's own, and need no check.
    """
    if not 1 <= len(cites) <= MOST_CITATIONS:
        yield f"it must cite from 1 to {MOST_CITATIONS} sessions"
    for number in list(cites)[:MOST_CITATIONS]:
        if number not in quotes:
            yield f"{number[:40]} is not among the sessions given"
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
    opponents = {opponent for opponent, _ in records if opponent}
    if any(is_in(name, plain) for name in opponents if len(name) > 3 or not name.isalpha()):
        yield "the text names another policy"
    cited = [quote.session for number, quote in quotes.items() if number in cites]
    sources = [source for each in cited for source in (each.feedback, each.instruction)]
    for double, single in _QUOTED.findall(plain):
        if not any(is_in((double or single).rstrip(".,"), source) for source in sources):
            yield "words in quotation marks are not from a cited session"


def may_be_repeated(text: str) -> bool:
    """Whether a claim could use these words: they hold no number, comparison or markup."""
    return not any(map(str.isnumeric, text)) and not any(
        p.search(text) for p in _FORBIDDEN.values()
    )


def is_in(quote: str, source: str) -> bool:
    """Whether the source has these words, whatever their case, spacing and quote marks.

    They must be whole words: "able to" is not in "unable to", nor "it can" in "it can't".
    """
    if not (words := quote.translate(_STRAIGHT).split()):
        return False
    pattern = r"\s+".join(map(re.escape, words))
    start = r"(?<![a-z0-9])" if words[0][0].isascii() and words[0][0].isalnum() else ""
    end = r"(?!'?[a-z0-9])" if words[-1][-1].isascii() and words[-1][-1].isalnum() else ""
    return bool(re.search(start + pattern + end, source.translate(_STRAIGHT), re.IGNORECASE))
