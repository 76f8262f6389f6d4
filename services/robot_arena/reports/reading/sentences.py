"""Splitting feedback into sentences, each with the policies that it can be about.

A model may credit a sentence only to those policies, which rules out most blame of the wrong side.
The rules know English.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

LONGEST_SENTENCE = 400

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=[\u3002\uff01\uff1f])|[\r\n]+")
# Whole words up to the limit, so that no e-mail address is cut before it can be withheld.
_RUN = re.compile(rf"(?<!\S)\S(?:.{{0,{LONGEST_SENTENCE - 2}}}\S)?(?!\S)")
_EVERYONE = re.compile(r"\b(both|neither|(all|each|none)( of)?( the)? polic(y|ies))\b", re.I)
_SOMEONE_ELSE = re.compile(
    r"\b((other|another|first|second|last) (one|policy)|the (former|latter)|they|policies)\b"
    r"|^\W*(the other|all)\b",
    re.I,
)


@dataclass(frozen=True)
class Sentence:
    """A run of the feedback's own words, and the labels of the episodes that it can be about."""

    text: str
    labels: tuple[str, ...]


def split_sentences(feedback: str, labels: Sequence[str]) -> list[Sentence]:
    """The sentences in order. One that names no policy goes on about the last one named."""
    name = label_pattern(labels)
    sentences, about = [], tuple(labels)
    for sentence in _SENTENCE_END.split(feedback):
        for clause in _clauses(sentence, name):
            for text in _RUN.findall(clause):
                about = _subjects(text, name, labels) or about
                if re.search(r"\w", name.sub("", text)):
                    sentences.append(Sentence(text, about))
    return sentences


def label_pattern(labels: Sequence[str]) -> re.Pattern[str]:
    """Matches "B" and "policy b", but not the "A" of "A little slow" or a bare "I"."""
    letters = "".join(labels)
    word = r"I|A (?:bit|little|lot|few|couple|very|second|good|bad|small|slight|close|tie)\b"
    # Not `\b`, since Chinese and Japanese put no space around a letter.
    start, end = r"(?<![A-Za-z0-9\xc0-\u024f'-])", r"(?![A-Za-z0-9\xc0-\u024f]|-\w)"
    return re.compile(rf"{start}(?:(?i:policy ?[{letters}])|(?!{word})[{letters}]){end}")


def _clauses(sentence: str, name: re.Pattern[str]) -> Iterator[str]:
    """The sentence, cut where it turns to another policy: "A froze", "while B went on"."""
    joint = r"(?:and|while|whereas|but|although|though|however|yet|so)"
    turn = rf"(?:,\s*+|(?<!\s)\s++(?={joint}))(?=(?:{joint},? )*+(?:the )?{name.pattern})"
    start = 0
    for found in re.finditer(turn, sentence):
        left = sentence[start : found.start()][-LONGEST_SENTENCE:]
        # Neither "However, B…" nor "A and B…" turns.
        in_a_list = re.search(rf"(?<!than )(?<!than policy ){name.pattern}$", left)
        if (name.search(left) or _EVERYONE.search(left)) and not in_a_list:
            yield sentence[start : found.start()]
            start = found.end()
    yield sentence[start:]


def _subjects(text: str, name: re.Pattern[str], labels: Sequence[str]) -> tuple[str, ...]:
    """The labels that the text is about, or none if it does not say."""
    text = _without_comparison(text, name)
    named = {found[-1].upper() for found in name.findall(text)}
    # In "B gripped both sides", "both" is not about the policies.
    opening = name.split(text, maxsplit=1)[0]
    if len(named) < 2 and (_EVERYONE.search(opening) or _SOMEONE_ELSE.search(opening)):
        return tuple(labels)
    return tuple(label for label in labels if label in named)


def _without_comparison(text: str, name: re.Pattern[str]) -> str:
    """The text without its "than B", which says nothing of B."""
    return re.sub(rf" ?\b(?i:than|unlike|compared (to|with)) {name.pattern}", "", text)


def without_labels(text: str, label: str) -> str:
    """The sentence with "it" for this policy, and "the other policy" for its opponent."""
    name = label_pattern("AB").pattern
    text = _without_comparison(text, label_pattern("AB".replace(label, "")))
    text = re.sub(
        rf"(?i:both (the )?)?{name} and {name}|\b(?i:both (the )?polic(y|ies))", "it", text
    )
    text = re.sub(rf"(?:\b[Tt]he )?{label_pattern(label).pattern}(['\u2019]s)?", _pronoun, text)
    return re.sub(rf"(?:\b[Tt]he )?{name}", "the other policy", text)


def _pronoun(name: re.Match[str]) -> str:
    return "its" if name[1] else "it"
