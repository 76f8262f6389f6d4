"""A policy's wins, ties and losses, with their win rates and standings."""

from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import Select, case, func, select
from sqlalchemy.orm import aliased

from robot_arena.core.boards import COUNTED
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.reports import SceneLabel
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.intervals import wilson_interval
from robot_arena.wire.api.reports import Record, Standing
from robot_arena.wire.api.sessions import LABELS

# An interval that merely holds one half shows too few sessions as often as it shows equality.
EQUAL_WITHIN = 0.2

# By opponent and category, where None is all of them.
Records = dict[tuple[str | None, str | None], Record]


class Viewpoint:
    """The counted sessions of a policy version, seen from its side."""

    def __init__(self, version_id: int) -> None:
        self._own, self._other = aliased(Episode), aliased(Episode)
        self._version_id = version_id
        self.side = self._own.label
        self.outcome = case(
            (Session.preference == "TIE", "tied"),
            (Session.preference == self.side, "won"),
            else_="lost",
        )
        self.progress, self.other_progress = self._own.progress, self._other.progress

    def select(self, *columns: Any) -> Select[*tuple[Any, ...]]:
        """`PolicyVersion` is the opponent."""
        own, other = self._own, self._other
        return (
            select(*columns)
            .select_from(Session)
            .join(own, own.session_id == Session.id)
            .join(other, other.session_id == Session.id)
            .join(PolicyVersion, PolicyVersion.id == other.version_id)
            .outerjoin(SceneLabel, SceneLabel.session_id == Session.id)
            .where(COUNTED, own.version_id == self._version_id, other.version_id != own.version_id)
            .where(*(each.label.in_(LABELS) & each.cut_reason.is_(None) for each in (own, other)))
        )


def records_of(db: Transaction, version_id: int) -> Records:
    view = Viewpoint(version_id)
    rows = view.select(
        PolicyVersion.title, SceneLabel.category, view.outcome.label("outcome")
    ).subquery()
    counts: defaultdict[tuple[str | None, str | None], Counter[str]] = defaultdict(Counter)
    counts[None, None] = Counter()
    for opponent, category, outcome, n in db.execute(select(rows, func.count()).group_by(*rows.c)):
        for key in {(None, None), (opponent, None), (None, category), (opponent, category)}:
            counts[key][outcome] += n
    return {
        key: record(count["won"], count["tied"], count["lost"], *key)
        for key, count in sorted(counts.items(), key=lambda item: [k or "" for k in item[0]])
    }


def record(
    wins: int, ties: int, losses: int, opponent: str | None = None, category: str | None = None
) -> Record:
    """The counts with their win rate, in which a tie is half a win, and its Wilson interval."""
    n, score = wins + ties + losses, wins + ties / 2
    rate = score / n if n else 0.5
    low, high = wilson_interval(score, n)
    return Record(
        opponent=opponent,
        category=category,
        comparisons=n,
        wins=wins,
        ties=ties,
        losses=losses,
        win_rate=rate,
        low=low,
        high=high,
        standing=_standing(low, high),
    )


def _standing(low: float, high: float) -> Standing:
    if low > 0.5:
        return "better"
    if high < 0.5:
        return "worse"
    return "equal" if max(0.5 - low, high - 0.5) <= EQUAL_WITHIN else "unclear"


def in_words(found: Record) -> str:
    relation = {
        "better": "Better than",
        "equal": "About equal to",
        "worse": "Worse than",
        "unclear": "Not clearly different from",
    }[found.standing]
    scope = f" in {found.category}" if found.category else ""
    return (
        f"{relation} {found.opponent or 'its opponents'}{scope}: {found.wins} won,"
        f" {found.ties} tied, {found.losses} lost, a win rate of {found.win_rate:.0%}"
        f" (95% interval {found.low:.0%} to {found.high:.0%})."
    )
