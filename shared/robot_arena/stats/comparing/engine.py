"""From rollouts to a result."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import combinations
from typing import Any

import numpy as np

from robot_arena.sheets.headers import quoted
from robot_arena.sheets.limits import over_limit
from robot_arena.sheets.rollouts.table import Doubt, Floats, Rollouts
from robot_arena.sheets.tables import TableError
from robot_arena.stats.comparing import breakdowns
from robot_arena.stats.comparing.answer import CompareResult
from robot_arena.stats.comparing.conditions import differences_within, pooling_doubts, uneven_values
from robot_arena.stats.comparing.cycles import NEVER, NOT_USED_YET
from robot_arena.stats.comparing.design import MAX_POLICIES, Design, Goal, Question
from robot_arena.stats.comparing.finished import Finished
from robot_arena.stats.comparing.goals import Estimates, Flags
from robot_arena.stats.comparing.means import mean_interval, rounded, samples_of
from robot_arena.stats.comparing.outlook import evidence_of, outlook_of
from robot_arena.stats.comparing.result import PairResult, PolicyResult
from robot_arena.stats.comparing.sequential import Growing
from robot_arena.stats.comparing.speed import completion_curves, speed_results
from robot_arena.stats.comparing.summary import with_words
from robot_arena.stats.comparing.verdict import Verdict, verdict_of

_LETTERS = [
    c for c in map(chr, (*range(97, 123), *range(65, 91), *range(192, 8000))) if c.isalpha()
]


def compare_rollouts(table: Rollouts, question: Question) -> CompareResult:
    """Answer a question about typed rollouts."""
    _check(table, question)
    names, confidence = table.policies, question.confidence
    verdict = verdict_of(table, question)
    weaknesses, swaps = differences_within(verdict.tests, verdict.leader, confidence)
    if question.budget is None and (doubts := pooling_doubts(table, swaps, verdict.leader)):
        table = replace(table, doubts=(*table.doubts, *doubts))
        verdict = verdict_of(table, question)
    estimates = [test.estimates() for test in verdict.tests]
    decided = _decided(verdict, question)
    beaten = np.asarray(decided.any(axis=0))
    first = verdict.tests[0] if verdict.tests else None
    samples = first.samples if isinstance(first, Finished) else samples_of(table)
    means = [rounded(sample.mean()) for sample in samples]
    order = sorted(range(len(names)), key=lambda i: (i != verdict.leader, beaten[i], -means[i]))
    intervals = np.array([mean_interval(sample, confidence) for sample in samples])
    intervals = _own_intervals(verdict, estimates, intervals)
    rollouts = np.bincount(table.policy).tolist()
    lines = tuple(
        PolicyResult(
            policy=names[i],
            rollouts=rollouts[i],
            mean=means[i],
            low=min(rounded(intervals[i, 0]), means[i]),
            high=max(rounded(intervals[i, 1]), means[i]),
            letters=letters,
            above=bool(verdict.proofs.above[i] < NEVER),
            below=bool(verdict.proofs.below[i] < NEVER),
            **breakdowns.how_it_ran(table, i),
        )
        for i, letters in zip(order, letters_of(decided[np.ix_(order, order)]), strict=True)
    )
    stopped = table.settings.get("stopped", False)
    left = 0 if stopped or question.budget is None else question.budget - len(table)
    growing = [test for test in verdict.tests if isinstance(test, Growing)]
    tasks = breakdowns.by_task(table, order, confidence)
    notes = estimates[0].warnings if estimates else ()
    # An estimate that is not final has no answer to compare.
    same = " The answer is the same either way." if verdict.tests else ""
    harmless = (doubt for doubt in table.doubts if doubt not in verdict.deciding)
    result = CompareResult(
        answer=verdict.answer,
        best=None if verdict.best is None else names[verdict.best],
        decided_at=growing[0].rounds.used_by(verdict.round) if growing and verdict.answer else None,
        warnings=(
            *table.warnings,
            *_task_warnings(table, len(tasks), question),
            *(uneven_values(table) if question.budget is None else ()),
            *(each for each in notes if not (verdict.answer and each.startswith(NOT_USED_YET))),
            *(_cause(doubt) + same for doubt in harmless),
        ),
        pick=verdict.pick,
        policies=lines,
        pairs=_pairs(verdict, estimates, decided, order, names) if estimates else (),
        speed=speed_results(table, order, verdict.proofs.faster < NEVER, in_order=bool(growing)),
        completion=completion_curves(table, order),
        time_unit=table.time_unit,
        tasks=tasks,
        conditions=tuple(
            replace(line, worse_than=weaknesses.get((line.condition, line.value, line.policy), ()))
            for line in breakdowns.by_condition(table, order, confidence)
        ),
        grid=breakdowns.grid_of(table, order),
        swaps=swaps,
        failures=tuple(breakdowns.by_failure(table, order, confidence)),
        running=tuple(names[i] for i in order if not beaten[i]),
        playing=tuple(names[i] for i in order if verdict.playing[i]),
        outlook=outlook_of(verdict, estimates[0], samples, question, left) if estimates else None,
        evidence=evidence_of(verdict, growing, question) if growing else (),
        rollouts=len(table),
        yes_or_no=table.yes_or_no,
        test=estimates[0].test if estimates else "",
        blind=table.settings.get("blind", True),
        read_as=None if table.read_as is None else dict(table.read_as),
        **_asked(question, None if verdict.baseline is None else names[verdict.baseline]),
    )
    depends = [f"The answer depends on this: {_cause(d)} {d.remedy}" for d in verdict.deciding]
    return with_words(result, left, depends)


def _cause(doubt: Doubt) -> str:
    return f"{doubt.cause.rstrip('.')}."


def empty_result(design: Design, stopped: bool) -> CompareResult:
    """The result of an experiment in which some policy has no round that counts."""
    result = CompareResult(
        best=None,
        running=design.policies,
        playing=design.policies,
        blind=design.blind,
        **_asked(design, design.baseline),
    )
    return with_words(result, 0 if stopped else design.budget)


def _asked(question: Question, baseline: str | None) -> dict[str, Any]:
    """The question in plain types, which NumPy's numbers are not."""
    kinds = {"goal": str, "budget": int}
    values = {each.name: getattr(question, each.name) for each in fields(Question)}
    del values["baseline"]
    plain = {n: None if v is None else kinds.get(n, float)(v) for n, v in values.items()}
    return plain | {"baseline": baseline}


def _check(table: Rollouts, question: Question) -> None:
    recorded = "task_count" in table.settings
    if len(table.policies) > MAX_POLICIES:
        raise over_limit("The table", f"{MAX_POLICIES} policies")
    if len(table.policies) < question.fewest_policies and question.goal != Goal.BEST:
        raise TableError(f"The goal {question.goal} needs two policies, and the table has one.")
    if question.goal == Goal.FASTEST and table.time is None and not recorded:
        raise TableError("The goal fastest needs times: add a column named seconds or steps.")
    if question.budget is None:
        return
    if not table.ordered:
        raise TableError("Totals do not say in which order rollouts were run. Leave out --budget.")
    # A round that is restored may take an experiment past its budget, which no promise rests on.
    if len(table) > question.budget and not recorded:
        raise TableError(
            f"The table has {len(table):,} rollouts, more than the budget of {question.budget:,}."
            " The budget counts the rollouts of all policies together, and is set before the first."
        )


def _decided(verdict: Verdict, question: Question) -> Flags:
    """The pairs that were proved, and those that the answer implies."""
    decided, gate = verdict.proofs.better < NEVER, verdict.rules.gate
    if question.goal == Goal.BEST and verdict.best is not None and not question.margin:
        decided[verdict.best] = np.arange(len(decided)) != verdict.best
    if gate and gate.baseline is not None and gate.below <= 0:
        decided[gate.baseline] |= verdict.proofs.below < NEVER
    return decided & ~decided.T


def _agreeing(low: Floats, claimed: Flags, bound: float) -> Floats:
    """Move each interval's lower end to the side of `bound` that the test found.

    An interval's own test has another level and other stakes, so the two can differ slightly.
    """
    return np.where(claimed, np.maximum(low, bound), np.minimum(low, bound))


def _own_intervals(verdict: Verdict, estimates: Sequence[Estimates], plain: Floats) -> Floats:
    ends = estimates[0].intervals if estimates else None
    low, high = (plain if ends is None else ends).T
    if (gate := verdict.rules.gate) and gate.baseline is None:
        low = _agreeing(low, verdict.proofs.above < NEVER, gate.above)
        high = -_agreeing(-high, verdict.proofs.below < NEVER, -gate.below)
    return np.column_stack([low, high])


def _pairs(
    verdict: Verdict,
    estimates: Sequence[Estimates],
    decided: Flags,
    order: Sequence[int],
    names: Sequence[str],
) -> tuple[PairResult, ...]:
    proofs, margin, gate = verdict.proofs, verdict.rules.margin, verdict.rules.gate
    difference, low = estimates[0].difference, np.min([each.low for each in estimates], axis=0)
    if margin:
        named = np.arange(len(low))[:, None] == verdict.best
        low = _agreeing(low, (proofs.close < NEVER) | named, -margin)
    if gate and (base := gate.baseline) is not None:
        low[:, base] = _agreeing(low[:, base], proofs.above < NEVER, gate.above)
        low[base] = _agreeing(low[base], proofs.below < NEVER, -gate.below)
    low = _agreeing(low, decided, 0)
    low[decided] = np.maximum(low[decided], 1e-6)  # what is proved leaves out 0 itself
    lines = []
    for i, j in combinations(order, 2):
        if decided[j, i] or (difference[i, j] < -1e-12 and not decided[i, j]):
            i, j = j, i
        lines.append(
            PairResult(
                better=names[i],
                worse=names[j],
                difference=None if np.isnan(difference[i, j]) else rounded(difference[i, j]),
                low=round(float(low[i, j]), 6) + 0.0,
                high=round(float(max(-low[j, i], low[i, j], 0)), 6) + 0.0,
                decided=bool(decided[i, j]),
            )
        )
    return tuple(lines)


def letters_of(decided: Flags) -> list[str]:
    """A compact letter display: two policies share a letter unless their pair is decided."""
    alike = ~(decided | decided.T)
    covered = np.zeros_like(alike)
    groups: list[list[int]] = []
    for i, j in [*zip(*np.nonzero(np.triu(alike, 1)), strict=True), *enumerate(range(len(alike)))]:
        if not covered[i, j]:
            group = sorted({int(i), int(j)})
            for other in range(len(alike)):
                if other not in group and alike[other, group].all():
                    group.append(other)
            covered[np.ix_(group, group)] = True
            groups.append(sorted(group))
    lettered = list(zip(_LETTERS, sorted(groups), strict=False))
    return ["".join(letter for letter, group in lettered if i in group) for i in range(len(alike))]


def _task_warnings(table: Rollouts, cells: int, question: Question) -> list[str]:
    warnings = []
    counts = np.bincount(table.task)
    run = np.flatnonzero(counts)
    if (listed := table.settings.get("task_count", 0)) > len(run):
        drawn = " Tasks are drawn at random, so a proof is still about all of them. The goal"
        drawn += " estimate runs each in turn."
        warnings.append(
            f"{listed - len(run):,} of the {listed:,} tasks have not been run."
            + (drawn if question.goal != Goal.ESTIMATE else "")
        )
    if listed:  # an experiment's tasks were neither typed row by row nor chosen by hand
        return warnings
    if cells not in (0, len(run) * len(table.policies)):
        warnings.append(
            "Not every policy ran every task. Each mean is over the policy's own tasks, and each"
            " difference over the tasks that both ran."
        )
    rarest = run[counts[run].argmin()]
    if 5 * counts[rarest] <= np.median(counts[table.task]) and len(run) <= 50:
        warnings.append(
            f"The task {quoted(table.tasks[rarest])} has only {counts[rarest]:,} of the"
            " rollouts, but weighs as much as any other. Check that it is not a typing error."
        )
    return warnings
