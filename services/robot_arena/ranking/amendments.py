"""What the audit says of results that an evaluator changed: corrections and reruns."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from scipy.special import bdtrc
from sqlalchemy import select
from sqlalchemy.orm import joinedload, selectinload

from robot_arena.core.boards import COUNTED
from robot_arena.core.database.tables.sessions import Correction, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api.sessions import LABELS, CorrectionState

# The evaluators with the most changes, of each kind.
MOST_LISTED = 20
SIGNIFICANCE = 0.05


def amendment_notes(db: Transaction, platform: str) -> list[str]:
    """A line for each evaluator whose sessions were changed, with the policy that gained most."""
    among = (Session.platform == platform, COUNTED)
    corrected: defaultdict[str, list[str | None]] = defaultdict(list)
    related = joinedload(Session.evaluator), selectinload(Session.episodes)
    sessions = selectinload(Correction.session).options(*related)
    applied = select(Correction).filter_by(state=CorrectionState.APPLIED).join(Session)
    for each in db.scalars(applied.where(*among).options(sessions)):
        gain = _lead_of_a(each.after, each.before)
        favoured = each.session.episode("A" if gain > 0 else "B").version.title if gain else None
        corrected[each.session.evaluator.pseudonym].append(favoured)
    rerun: defaultdict[str, list[str | None]] = defaultdict(list)
    again = select(Session).where(*among, Session.cut_episodes.any())
    with_reruns = db.scalars(again.options(*related)).all()
    for session in with_reruns:
        for episode in session.episodes:
            rerun[session.evaluator.pseudonym] += [episode.version.title] * (episode.attempt - 1)
    return [
        *_one_sided_reruns(with_reruns),
        *_notes("Corrections", corrected),
        *_notes("Rollouts run again", rerun),
    ]


def _one_sided_reruns(sessions: Sequence[Session]) -> Iterator[str]:
    """A sign test for each evaluator and policy, with Bonferroni's correction.

    An accident is as likely to cut either rollout of a session. The cut attempt's score is not
    used, since the same evaluator gave it.
    """
    extra, met = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for session in sessions:
        fewer, more = sorted(map(session.episode, LABELS), key=lambda episode: episode.attempt)
        if more.attempt > fewer.attempt:
            evaluator = session.evaluator.pseudonym
            extra[evaluator, more.version.title] += 1
            met.update((evaluator, episode.version.title) for episode in (fewer, more))
    for (evaluator, policy), count in sorted(extra.items()):
        among = met[evaluator, policy]
        if (p_value := bdtrc(count - 1, among, 0.5) * len(met)) < SIGNIFICANCE:
            yield (
                f"Reruns by {evaluator} favour {policy}: it had the extra attempt in {count} of "
                f"the {among} sessions where it or its opponent had one (p = {p_value:.1g})."
            )


def _lead_of_a(after: dict[str, Any], before: dict[str, Any]) -> float:
    """How far a correction moved the session towards A. The preference decides, if it changed."""
    if "preference" in after:
        order = ("B", "TIE", "A")
        return order.index(after["preference"]) - order.index(before["preference"])
    a, b = (
        (after["progress"].get(label) or 0) - (before["progress"].get(label) or 0)
        for label in LABELS
    )
    return float(a - b)


def _notes(kind: str, favoured: dict[str, list[str | None]]) -> Iterator[str]:
    for evaluator in sorted(favoured, key=lambda name: (-len(favoured[name]), name))[:MOST_LISTED]:
        top = Counter(filter(None, favoured[evaluator])).most_common(1)
        detail = f", of which {top[0][1]} favoured {top[0][0]}" if top else ""
        yield f"{kind} in the sessions of {evaluator}: {len(favoured[evaluator])}{detail}."
