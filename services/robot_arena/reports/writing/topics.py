"""What a model is asked to write about, each topic with the quotations that it may cite."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from robot_arena.reports.reading.behaviours import Behaviours
from robot_arena.reports.writing.checks import may_be_repeated
from robot_arena.reports.writing.evidence import Evidence, Quote
from robot_arena.reports.writing.findings import SUMMARY
from robot_arena.reports.writing.records import Records
from robot_arena.wire.api.reports import BehaviourCount, Record

MOST_BEHAVIOURS = 6
MOST_COMPARISONS = 2
QUOTES_PER_TOPIC = 3

_HARD_SCENES: Mapping[str, tuple[str, Callable[[Evidence], bool]]] = {
    "cluttered scenes": ("robustness", lambda session: session.cluttered is True),
    "poor light or view": (
        "robustness",
        lambda session: False in (session.lighting_good, session.view_clear),
    ),
    "tasks that need reasoning": ("reasoning", lambda session: session.reasoning_needed is True),
}


@dataclass(frozen=True)
class Topic:
    name: str
    section: str
    quotes: Sequence[Quote]
    # The row of the behaviour table, or the record, that a claim on this topic explains.
    count: BehaviourCount | None = None
    record: Record | None = None


def choose_topics(
    behaviours: Behaviours,
    counts: Sequence[BehaviourCount],
    quotes: Sequence[Quote],
    records: Records,
) -> list[Topic]:
    """The topics that have quotations, the most important first."""
    by_behaviour = defaultdict(list)
    for quote in quotes:
        by_behaviour[quote.behaviour].append(quote)
    sections = {each.name: each.section for each in behaviours.behaviours}
    common = [
        Topic(row.behaviour, sections[row.behaviour], _best(by_behaviour[row.behaviour]), row)
        for row in counts
        if row.behaviour in sections and row.behaviour in by_behaviour
    ][:MOST_BEHAVIOURS]
    summary = Topic("overall", SUMMARY, _best(topic.quotes[0] for topic in common[:3]))
    topics = [summary, *common, *_comparisons(records, quotes), *_scenes(quotes)]
    # An operator's behaviour may have the name of another topic.
    return list({topic.name: topic for topic in topics if topic.quotes}.values())


def _comparisons(records: Records, quotes: Sequence[Quote]) -> Iterator[Topic]:
    """The best-supported clear records against one opponent or in one category."""
    outcomes = {"better": "won", "worse": "lost"}
    clear = [
        record
        for record in records.values()
        if record.standing in outcomes and (record.opponent is None) != (record.category is None)
    ]
    clear.sort(key=lambda record: -record.comparisons)
    for number, record in enumerate(clear[:MOST_COMPARISONS], 1):
        fitting = (
            quote
            for quote in quotes
            if quote.session.outcome == outcomes[record.standing]
            and record.opponent in (None, quote.session.opponent)
            and record.category in (None, quote.session.category)
        )
        name = f"{'good' if record.standing == 'better' else 'bad'} runs {number}"
        yield Topic(name, "comparison", _best(fitting), record=record)


def _scenes(quotes: Sequence[Quote]) -> Iterator[Topic]:
    for name, (section, applies) in _HARD_SCENES.items():
        if len(found := _best(quote for quote in quotes if applies(quote.session))) > 1:
            yield Topic(name, section, found)


def _best(quotes: Iterable[Quote]) -> list[Quote]:
    """The newest, each from another session.

    Models repeat what they read, so words that would fail the checks are a last resort.
    """
    newest = sorted(quotes, key=lambda quote: -quote.session.id)
    chosen: dict[int, Quote] = {}
    for quote in newest:
        if len(chosen) < QUOTES_PER_TOPIC and may_be_repeated(quote.shown):
            chosen.setdefault(quote.session.id, quote)
    return list(chosen.values()) or newest[:1]
