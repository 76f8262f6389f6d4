"""The answer in words: a summary that says what to do, and notes with the method and cautions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from robot_arena.stats.comparing.design import Goal
from robot_arena.stats.comparing.result import PolicyResult, Result

_MAX_NAMED = 4
_FAR_MORE_WAITING = 0.1
"""Of a rollout's time."""
_SHOWN = 0.005
"""The least difference that whole points show."""
_OPEN = {
    Goal.BEST: "no best is proved{yet}",
    Goal.BEATS_BASELINE: "no policy is{yet} proved better than {baseline}",
    Goal.NO_WORSE: "{unproved} not{yet} proved to be at most {margin} below {baseline}",
    Goal.AT_LEAST: "{unproved} not{yet} proved to reach {threshold}",
    Goal.FASTEST: "no policy is{yet} proved both fastest and reliable enough",
    Goal.ESTIMATE: "the rates are not final{yet}",
}
_SETTLED = {
    (Goal.BEST, "yes"): "Take {best}: it is the best policy.",
    (Goal.BEATS_BASELINE, "yes"): "Take {best}: it beats the baseline {baseline}.",
    (Goal.BEATS_BASELINE, "no"): "Keep {baseline}: no policy beats it{by_margin}.",
    (Goal.NO_WORSE, "yes"): "Yes: {above} at most {margin} below {baseline}.",
    (Goal.NO_WORSE, "no"): "No: {below} more than {margin} below {baseline}.",
    (Goal.AT_LEAST, "yes"): "Yes: {above} at {threshold} or more.",
    (Goal.AT_LEAST, "no"): "No: {below} below {threshold}.",
    (Goal.FASTEST, "yes"): "Take {best}: it is the fastest of those that are reliable enough.",
    (Goal.ESTIMATE, "yes"): "Report these rates: {rates}.",
}
_GOOD_ENOUGH = "Take {best}: it is good enough, at most {margin} below any other."
_BADGES = {
    Goal.BEST: ("best", ""),
    Goal.BEATS_BASELINE: ("beats baseline", "not better"),
    Goal.NO_WORSE: ("no worse", "worse"),
    Goal.AT_LEAST: ("reaches {threshold}", "below {threshold}"),
    Goal.FASTEST: ("fastest", ""),
    Goal.ESTIMATE: ("estimated", ""),
}
"""For `yes` and for `no`."""
_EVIDENCE = {
    Goal.BEATS_BASELINE: "better than the baseline",
    Goal.NO_WORSE: "at most {margin} below the baseline",
    Goal.AT_LEAST: "at {threshold} or more",
    Goal.FASTEST: "fastest and reliable enough",
}

AnyResult = TypeVar("AnyResult", bound=Result)


def with_words(result: AnyResult, left: int, doubts: Sequence[str] = ()) -> AnyResult:
    """Fill in the summary, the notes and the badges, so that they all say the same.

    `left` rollouts may still be run. The answer depends on each of the `doubts`.
    """
    goal, playing = Goal(result.goal), result.playing
    is_open = left >= max(len(playing) if goal == Goal.ESTIMATE else min(len(playing), 2), 1)
    words = _words(result) | {"yet": " yet" if is_open else ""}
    yes, no = (badge.format(**words) for badge in _BADGES[goal])
    named = "good enough" if _only_good_enough(result) else "best" if goal == Goal.ESTIMATE else yes

    def badge(line: PolicyResult) -> str | None:
        if line.policy == result.best:
            return named
        if line.above or line.below:
            return yes if line.above else no
        if line.policy not in result.running and goal in (Goal.BEST, Goal.ESTIMATE):
            return "beaten"
        return "resting" if is_open and playing and line.policy not in playing else None

    sentences = list(_summary(result, words, doubts))
    notes = _notes(result, is_open, bool(doubts)) if result.policies else ()
    near = "at most {margin} below any other" if result.margin else "the best"
    return replace(
        result,
        summary=" ".join(sentences),
        headline=sentences[0],
        notes=tuple(note for note in notes if note not in sentences),
        badge={"yes": named if goal == Goal.BEST else yes, "no": no}.get(result.answer or ""),
        evidence_for=_EVIDENCE.get(goal, near).format(**words),
        policies=tuple(replace(line, badge=badge(line)) for line in result.policies),
    )


def percent(share: float) -> str:
    """Whole percents, except where that would round to none or all."""
    near_an_end = 1e-9 < share < 0.005 or 0.995 <= share < 1 - 1e-9
    return f"{min(max(share, 0.001), 0.999):.1%}" if near_an_end else f"{share:.0%}"


def points(difference: float) -> str:
    """Whole points, except where that would hide the sign."""
    value = round(100 * difference, 6) + 0.0
    return f"{value:.1g}" if abs(value) < 0.95 and abs(value) >= 0.001 else str(round(value))


def signed(difference: float) -> str:
    return f"+{points(difference)}" if difference > 1e-9 else points(difference)


def span(low: float, high: float) -> str:
    """An interval in points. One that leaves out 0 must not seem to reach it."""
    start = "just above 0" if 0 < low < _SHOWN else points(low)
    return f"{start} to {'just below 0' if -_SHOWN < high < 0 else points(high)}"


def level(result: Result) -> str:
    return f"{100 * result.confidence:g}%"


def measure(result: Result) -> str:
    return "success rate" if result.yes_or_no else "mean score"


def duration(time: float, unit: str) -> str:
    return f"{time:,.0f} steps" if unit == "steps" else f"{time:,.{1 if time >= 1 else 2}f} s"


def _counted(count: float | str, noun: str) -> str:
    shown = count if isinstance(count, str) else f"{count:,g}" if count % 1 else f"{count:,.0f}"
    return f"{shown} {noun}" if shown.lstrip("+-") == "1" else f"{shown} {noun}s"


def _joined(parts: Sequence[str]) -> str:
    if len(parts) > _MAX_NAMED + 1:
        parts = [*parts[:_MAX_NAMED], f"{len(parts) - _MAX_NAMED} others"]
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def _words(result: Result) -> dict[str, str]:
    """What the templates can name."""

    def subject(lines: Sequence[PolicyResult]) -> str:
        return f"{_joined([line.policy for line in lines])} {'is' if len(lines) == 1 else 'are'}"

    tested = [
        line for line in result.policies if result.threshold or line.policy != result.baseline
    ]
    margin = _counted(round(100 * result.margin, 6), "point")
    return {
        "best": str(result.best),
        "baseline": str(result.baseline),
        "margin": margin,
        "by_margin": f" by more than {margin}" if result.margin else "",
        "threshold": f"{100 * (result.threshold or 0):g}%",
        "above": subject([line for line in tested if line.above]),
        "below": subject([line for line in tested if line.below]),
        "unproved": subject([line for line in tested if not line.above]),
        "rates": _joined([f"{line.policy} {percent(line.mean)}" for line in result.policies]),
    }


def _only_good_enough(result: Result) -> bool:
    """Whether the named policy is within the margin of some rival, and not ahead of it."""
    beats = sum(pair.decided and pair.better == result.best for pair in result.pairs)
    return result.goal in (Goal.BEST, Goal.ESTIMATE) and beats < len(result.policies) - 1


def _summary(result: Result, words: dict[str, str], doubts: Sequence[str]) -> Iterator[str]:
    goal, pick = Goal(result.goal), result.pick
    if not result.policies:
        yield f"There is no answer{words['yet']}: not every policy has a round that counts."
        return
    if result.swaps and result.budget is None:  # nobody chose beforehand to pool them
        yield from _swap(result)
        if doubts and not result.answer:
            yield from doubts
            return
        yield "The rest is about all of them together."
    apart = bool(result.pairs) and all(pair.difference is None for pair in result.pairs)
    unproved, picked = _OPEN[goal].format(**words), None
    if result.answer:
        good_enough = goal == Goal.BEST and _only_good_enough(result)
        yield (_GOOD_ENOUGH if good_enough else _SETTLED[goal, result.answer]).format(**words)
        if goal == Goal.ESTIMATE and not result.best and (picked := pick):
            yield f"No best is proved; take {picked.policy} for now."
    elif apart and result.budget is None and goal != Goal.AT_LEAST:
        yield "Run the policies on the same tasks: they have no task in common."
    elif picked := pick:
        yield f"Take {picked.policy} for now, but {unproved}."
    elif goal != Goal.BEST:
        yield f"Not settled: {unproved}."
    if picked:
        chance = "over 99%" if picked.chance_best > 0.99 else f"about {picked.chance_best:.0%}"
        loss = _counted(points(round(picked.expected_loss, 3)), "point")
        target = "right" if goal == Goal.FASTEST else "best"
        yield f"Chance of being {target}: {chance}; expected loss: {loss}."
    elif goal != Goal.FASTEST:
        yield _figures(result)
    yield from doubts
    yield from _speed(result, only_decided=True)


def _notes(result: Result, is_open: bool, in_doubt: bool) -> Iterator[str]:
    """All that must be said. The caller leaves out what the summary says."""
    first, highest = result.policies[0], max(result.policies, key=lambda line: line.mean)
    yield _figures(result)
    by_score = result.goal != Goal.FASTEST and not in_doubt
    taken = result.best or not result.answer or result.goal == Goal.ESTIMATE
    if by_score and taken and highest.mean > first.mean + _SHOWN:
        yield (
            f"{highest.policy}'s {percent(highest.mean)} is higher, but the choice of"
            f" {first.policy} allows for how many rollouts each had, and on which scenes."
        )
    yield from _swap(result)
    yield from _speed(result, only_decided=False)
    yield from _cautions(result)
    if outlook := result.outlook:
        needs = f"A proof needs about {outlook.rollouts:,}"
        if outlook.within_budget:
            yield f"{needs} more rollouts, which is within the budget."
        elif is_open:
            yield f"{needs} rollouts, so it is unlikely in this budget."
        else:
            yield f"{needs} rollouts in a new experiment; adding to this one is not valid."
    yield _method(result)


def _swap(result: Result) -> Iterator[str]:
    for swap in result.swaps[:1]:
        yield (
            f"The results disagree by {swap.condition}: {swap.policies[0]} is ahead on"
            f" {swap.values[0]}, and {swap.policies[1]} on {swap.values[1]}."
        )


def _figures(result: Result) -> str:
    """Of the policy that the answer is about, against the baseline or else the runner-up."""
    lines = {line.policy: line for line in result.policies}
    rivals = [line for line in result.policies if line.policy != result.baseline]
    subject = result.policies[0]
    if result.goal == Goal.BEATS_BASELINE:
        subject = rivals[0]
    elif result.goal in (Goal.NO_WORSE, Goal.AT_LEAST):
        tested = result.policies if result.threshold else rivals
        subject = min(tested, key=lambda line: (not line.below, line.above, line.mean))
    start, interval = (
        f"{subject.policy} scores {percent(subject.mean)}",
        f"{level(result)} interval",
    )
    if result.goal == Goal.AT_LEAST or not result.pairs:
        return f"{start}, {interval} {percent(subject.low)} to {percent(subject.high)}."
    other = lines.get(result.baseline or "", subject)
    other = result.policies[1] if other is subject else other
    against = f"against {percent(other.mean)} for {other.policy}"
    names = {subject.policy, other.policy}
    pair = next(pair for pair in result.pairs if {pair.better, pair.worse} == names)
    if pair.difference is None:
        return f"{start} {against}."
    gap, low, high = pair.difference, pair.low, pair.high
    if pair.better != subject.policy:
        gap, low, high = -gap, -high, -low
    lead, interval = _counted(signed(gap), "point"), f"{interval} {span(low, high)}"
    tasks = [{line.task for line in result.tasks if line.policy == name} for name in names]
    shared = "scenes" if tasks[0] == tasks[1] or result.budget else "tasks"
    if shared == "scenes" and abs(subject.mean - other.mean - gap) < _SHOWN:
        return f"{start} {against}: {lead}, {interval}."
    # The other's own rate is from other scenes, and would seem to contradict the difference.
    return f"{start}: {lead} from {other.policy} on the {shared} that both ran, {interval}."


def _method(result: Result) -> str:
    size = ", taken as fixed beforehand" if result.budget is None else f" of {result.budget:,}"
    if result.decided_at not in (None, result.rollouts):
        size += f", decided after {result.decided_at:,}"
    test = result.test and f"; {result.test}{', corrected' if len(result.policies) > 2 else ''}"
    return f"From {_counted(result.rollouts, 'rollout')}{size}{test}."


def _speed(result: Result, only_decided: bool) -> Iterator[str]:
    """The first policy against one that is proved faster, or else against its nearest rival."""
    first = result.policies[0].policy
    own = [line for line in result.speed if first in (line.faster, line.slower)]
    line = max(own, key=lambda line: line.decided and line.slower == first, default=None)
    if line is None:
        if result.goal == Goal.FASTEST:
            yield "No scene has a time for two policies that both completed it."
        return
    ratio = f"{line.ratio:.2f} times the time"
    if line.decided:
        yield f"{line.faster} is faster than {line.slower}: {ratio}."
        if not only_decided and line.slower == first and result.goal == Goal.BEST:
            yield "This choice is by score alone. The goal fastest weighs speed too."
    elif not only_decided and line.ratio > 0.98:
        yield f"{line.faster} and {line.slower} take about the same time."
    elif not only_decided:
        yield f"{line.faster} is not proved faster than {line.slower}, at {ratio}."


def _cautions(result: Result) -> Iterator[str]:
    beaten = {(pair.better, pair.worse) for pair in result.pairs if pair.decided}
    weak = [
        f"With {line.condition} {line.value}, {line.policy} is worse than {better}."
        for line in result.conditions
        for better in line.worse_than
        if (better, line.policy) not in beaten
    ]
    yield from () if result.swaps else weak[:1]
    waits = sorted(
        (line.waited, line.policy) for line in result.policies if line.waited is not None
    )
    if waits and waits[-1][0] >= max(waits[0][0] + _FAR_MORE_WAITING, 2 * waits[0][0]):
        (least, steady), (most, halting) = waits[0], waits[-1]
        yield (
            f"The arm waited far more for {halting} than for {steady}: {percent(most)} of the time"
            f" against {percent(least)}."
        )
    if not result.blind:
        yield "It was not blind: the evaluator knew which policy ran."
    if result.budget and (result.decided_at or result.budget) < result.budget:
        bias = f"so {result.best}'s rate runs high" if result.best else "which biases the rates"
        yield f"It stopped early, {bias}. For rates to put in a table, use the goal estimate."
