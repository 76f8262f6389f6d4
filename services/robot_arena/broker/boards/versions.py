"""Which of a fit's lines a board shows. Earlier versions and hidden policies stay in the fit."""

import copy
from collections.abc import Collection, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import or_, select

from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.boards import History, Movement, Transparency

# The chance at which a fit counts one policy as clearly ahead, for a range of ranks.
_CLEARLY = 0.975
_MATRICES = ("chance_better", "win_rate", "wins", "ties")

Fields = Mapping[str, Any]


class Unlisted(NamedTuple):
    """Titles of versions."""

    hidden: set[str]
    earlier: set[str]

    @property
    def all(self) -> set[str]:
        return self.hidden | self.earlier


def unlisted(db: Transaction, platform: str) -> Unlisted:
    found = Unlisted(set(), set())
    rows = select(PolicyVersion.title, Policy.hidden).join(Policy).filter_by(platform=platform)
    rows = rows.where(or_(Policy.hidden, PolicyVersion.replaced_at.is_not(None)))
    for title, hidden in db.execute(rows):
        (found.hidden if hidden else found.earlier).add(title)
    return found


def standings_without(titles: Collection[str], standings: Fields, pairs: Fields) -> dict[str, Any]:
    """A board's fields with these lines left out, and the rest ranked among themselves."""
    lines = [dict(line) for line in standings.get("policies", ()) if line["policy"] not in titles]
    ranked = [line for line in lines if line["rank"]]
    places = {title: place for place, title in enumerate(pairs.get("policies", ()))}
    rivals = [places[line["policy"]] for line in ranked]
    for rank, (line, own) in enumerate(zip(ranked, rivals, strict=True), 1):
        chances = [pairs["chance_better"][own][other] for other in rivals if other != own]
        line["rank"] = rank
        line["rank_low"] = 1 + sum(1 - chance > _CLEARLY for chance in chances)
        line["rank_high"] = len(ranked) - sum(chance > _CLEARLY for chance in chances)
    warnings = (_warning_without(titles, text) for text in standings.get("warnings", ()))
    return {
        **standings,
        "policies": lines,
        "details": _reranked(_others(titles, standings.get("details"))),
        "warnings": list(filter(None, warnings)),
    }


def pairs_without(titles: Collection[str], pairs: Fields) -> dict[str, Any]:
    """The fields of `Pairs` with these rows and columns left out."""
    names = pairs.get("policies", ())
    kept = [place for place, title in enumerate(names) if title not in titles]
    return {
        **pairs,
        **{name: [[pairs[name][i][j] for j in kept] for i in kept] for name in _MATRICES},
        "policies": [names[place] for place in kept],
        "by_category": _others(titles, pairs.get("by_category")),
    }


def history_without(titles: Collection[str], history: History) -> History:
    for board in history.points if titles else ():
        board.policies = [line for line in board.policies if line.policy not in titles]
        for rank, line in enumerate((line for line in board.policies if line.rank), 1):
            line.rank = rank
    return history


def movements_without(titles: Collection[str], lines: list[Movement]) -> list[Movement]:
    """The other lines, ranked among themselves before and after."""
    kept = [line for line in lines if line.policy not in titles]
    for side in ("rank_before", "rank_after"):
        ranked = sorted(filter(attrgetter(side), kept), key=attrgetter(side))
        for rank, line in enumerate(ranked, 1):
            setattr(line, side, rank)
    return kept


def transparency_without(titles: Collection[str], report: Transparency) -> Transparency:
    report.policies = [line for line in report.policies if line.policy not in titles]
    for each in report.organizations:
        each.without = each.without and movements_without(titles, each.without)
    return report


def _reranked(details: Fields) -> Fields:
    """The details, with each explanation's ranks counted among these policies alone."""
    details = copy.deepcopy(details)
    explanations = [each["explanation"] for each in details.values() if "explanation" in each]
    for key in ("preference_rank", "progress_rank"):
        ranks = sorted(each[key] for each in explanations if each[key])
        for each in explanations:
            each[key] = each[key] and 1 + ranks.index(each[key])
    return details


def _warning_without(titles: Collection[str], warning: str) -> str | None:
    """A warning that ends in a list of policies, without these. None if it names no others."""
    cause, colon, listed = warning.removesuffix(".").partition(": ")
    others = [name for name in listed.split(", ") if name not in titles]
    if ", ".join(others) == listed:
        return warning
    return f"{cause}{colon}{', '.join(others)}." if others else None


def _others(titles: Collection[str], by_title: Fields | None) -> dict[str, Any]:
    return {title: value for title, value in (by_title or {}).items() if title not in titles}
