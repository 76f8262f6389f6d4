"""From a table to a `Ranking`."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from robot_arena.sheets import ReadOptions
from robot_arena.sheets.comparisons import read_comparisons
from robot_arena.sheets.files import Table
from robot_arena.sheets.tables import Comparisons, TableError
from robot_arena.stats.filters import Moment, Names, narrow
from robot_arena.stats.labs.parameters import Parameters
from robot_arena.stats.labs.spread import Residuals
from robot_arena.stats.ranking.counts import Floats, Mask, PairCounts
from robot_arena.stats.ranking.eligibility import cautions, least_comparisons, main_group, naming
from robot_arena.stats.ranking.explanation import Explanation, explain
from robot_arena.stats.ranking.methods import davidson, elo, joint, progress
from robot_arena.stats.ranking.methods.estimate import Estimate
from robot_arena.stats.ranking.methods.task import fit_task
from robot_arena.stats.ranking.methods.task_options import TaskOptions
from robot_arena.stats.ranking.result import Ranking, Standing

METHODS = ("joint", "task", "davidson", "bt", "elo", "progress")
DEFAULT_METHOD = "joint"
MAX_POLICIES = 1000
_UNEQUAL_TASKS = "Ordered otherwise by progress on the same tasks, so some met easier tasks"
_Z_95, _Z_90 = 1.959964, 1.644854


@dataclass(frozen=True)
class _Scale:
    """score = origin + unit * ability."""

    origin: float = 1500.0
    unit: float = 200.0
    log_odds: float = 1.0
    """Roughly the log-odds of a preference that one unit of ability stands for."""
    calibrated: bool = True
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def score(self, ability: Floats) -> Floats:
        return self.origin + self.unit * ability


_SCALES = {
    "bt": _Scale(calibrated=False),
    "elo": _Scale(unit=1.0, log_odds=elo.LOG_ODDS_A_POINT, calibrated=False),
    "progress": _Scale(origin=0.0, unit=100.0, log_odds=6.0, calibrated=False, bounds=(0, 100)),
}


def rank(
    table: Table,
    method: str = DEFAULT_METHOD,
    *,
    seed: int = 0,
    intervals: bool = True,
    min_comparisons: int | None = None,
    category: Names = None,
    organization: Names = None,
    since: Moment = None,
    until: Moment = None,
    task: TaskOptions | None = None,
    options: ReadOptions | None = None,
) -> Ranking:
    """Rank the policies of a path, a DataFrame or a dict of columns.

    A policy with fewer than `min_comparisons`, or with no chain of comparisons to the main group,
    is provisional: it is scored against the others and does not move them. By default that number
    is a quarter of the median policy's comparisons, kept between 10 and 100. `category`,
    `organization`, `since` and `until` choose the rows. `task` holds that method's
    hyperparameters, and `options` settles what the table leaves ambiguous. Only `task` uses `seed`.
    Raises `TableError`, a `ValueError`, for a table or a setting that cannot be used.
    """
    if method not in METHODS:
        raise TableError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    if seed < 0 or (min_comparisons or 0) < 0:
        raise TableError("--seed and --min-comparisons cannot be negative.")
    if method != "task" and task not in (None, TaskOptions()):
        raise TableError(f"The task model's settings need --method task, not {method}.")
    rows = read_comparisons(table, options or ReadOptions())
    rows = narrow(rows, category=category, organization=organization, since=since, until=until)
    if len(rows.policies) > MAX_POLICIES:
        raise TableError(
            f"The table has {len(rows.policies):,} policies, and the limit is {MAX_POLICIES:,}."
        )
    fit = _Fit(method, int(seed), intervals, task or TaskOptions())
    counts = PairCounts.of(rows)
    played = counts.games.sum(axis=1)
    evidence = progress.scored_episodes(rows) if method == "progress" else played
    least = least_comparisons(evidence, min_comparisons)
    main = main_group(counts, evidence >= max(least, 1))
    estimate = fit.with_provisional(rows, counts, main)
    warnings = [*rows.warnings, *cautions(rows.policies, counts, evidence, main, least)]

    order = np.lexsort((-estimate.ability, ~main))
    scale = _SCALES.get(method, _Scale())
    errors = leads = None
    if intervals:
        ends, plain = estimate.interval(_Z_95), estimate
        if method == "task":
            unbiased = replace(fit, method="davidson").with_provisional(rows, counts, main)
            ends = _allow_for_bias(ends, unbiased)
        elif method == "davidson":
            plain = replace(fit, official=True).with_provisional(rows, counts, main)
        leads = _leads(estimate, ends)
        if method == "progress":
            paired = progress.paired_abilities(rows)
            contradicted = leads * (paired[:, None] - paired) < -1e-6
            misled = np.abs(leads * contradicted).max(axis=1) > _Z_95
            warnings += naming(rows.policies, misled, _UNEQUAL_TASKS)
            leads[contradicted] = 0
        std = scale.unit * np.sqrt(np.maximum(plain.errors.diagonal(), 0))
        errors = np.vstack([std, np.clip(scale.score(ends), *scale.bounds)])[:, order]
        leads = leads[np.ix_(order, order)]
    names, scores = [rows.policies[index] for index in order], scale.score(estimate.ability[order])
    return Ranking(
        method=method,
        comparisons=len(rows),
        warnings=(*warnings, *estimate.warnings),
        policies=_standings(names, scores, errors, leads, played[order], int(main.sum())),
        settings={"min_comparisons": min_comparisons and int(min_comparisons), **fit.settings()},
        explanations=fit.explanations if main.any() else {},
        read_as=rows.read_as,
        _leads=leads,
        _log_odds=scale.log_odds * estimate.ability[order],
        _calibrated=scale.calibrated,
        _counts=counts.among(order),
    )


@dataclass
class _Fit:
    method: str
    seed: int
    intervals: bool
    task: TaskOptions
    official: bool = False
    """Give errors from the Hessian, as the official board does, with no allowance for labs."""
    explanations: dict[str, Explanation] = field(default_factory=dict)
    """Of the first `joint` fit, which is the main group's."""

    def settings(self) -> dict[str, Any]:
        particular: dict[str, dict[str, Any]] = {
            "task": asdict(self.task),
            "joint": asdict(Parameters()),
            "elo": {"k": elo.K, "start_std": elo.START_STD},
        }
        prior = {} if self.method in ("elo", "progress") else {"prior_std": davidson.PRIOR_STD}
        common = {"method": self.method, "seed": self.seed, "intervals": bool(self.intervals)}
        return common | prior | particular.get(self.method, {})

    def with_provisional(self, rows: Comparisons, counts: PairCounts, main: Mask) -> Estimate:
        if main.all() or not main.any():
            return self._together(rows, counts)
        fitted = self._together(rows.select(main[rows.a] & main[rows.b]), counts.among(main))
        if self.method in ("davidson", "task"):
            return davidson.place(counts, main, fitted)
        if self.method == "bt":
            return davidson.place(davidson.halve_ties(counts), main, fitted)
        everyone = self._together(rows, counts)
        return _overlay(
            everyone if self.method == "progress" else everyone.centred(main), main, fitted
        )

    def _together(self, rows: Comparisons, counts: PairCounts) -> Estimate:
        if self.method == "joint":
            found = joint.fit_joint(rows, Parameters())
            self.explanations = self.explanations or explain(rows, found)
            return found.estimate
        if self.method == "progress":
            return progress.fit_progress(rows, _Z_95)
        votes = davidson.best_fit(davidson.halve_ties(counts) if self.method == "bt" else counts)
        estimate = Estimate(votes.ability, votes.covariance).centred()
        if self.method == "task":
            estimate = fit_task(rows, counts, self.task, seed=self.seed, intervals=self.intervals)
        elif self.method == "elo":
            estimate = elo.fit_elo(rows)
        if not self.intervals:
            return estimate
        errors, widen = estimate.errors, not self.official and self.method != "elo"
        added = davidson.squared_bias(counts, votes) * (self.method != "bt")
        if rows.scene is not None or (widen and (rows.organizations or rows.evaluators)):
            mean, variance = davidson.outcome_moments(votes.ability, votes.nu)
            residuals = Residuals.of_votes(rows, mean, variance / 2)
            errors = residuals.for_scenes(errors, rows.scene)
            added += residuals.between_labs(votes.ability)
        added = Estimate(votes.ability, added * widen).centred().errors
        return replace(estimate, covariance=errors + added)


def _overlay(everyone: Estimate, main: Mask, fitted: Estimate) -> Estimate:
    """The main policies from their own fit, and the provisional ones from the fit of everyone."""
    ability, ends = everyone.ability.copy(), everyone.interval(_Z_95).copy()
    ability[main], ends[:, main] = fitted.ability, fitted.interval(_Z_95)
    covariance = everyone.errors * np.outer(~main, ~main)
    covariance[np.ix_(main, main)] = fitted.errors
    return Estimate(ability, covariance, fitted.warnings, ends)


def _leads(estimate: Estimate, ends: Floats) -> Floats:
    """Each row's lead over each column, in standard errors of that lead.

    The leader's error is taken from its interval's lower end and the other's from its upper end
    (Newcombe, 1998), which matters where intervals are lopsided.
    """
    std = np.sqrt(np.maximum(estimate.errors.diagonal(), 1e-18))
    down, up = np.abs(ends - estimate.ability) / _Z_95
    shared = estimate.errors * np.outer(down / std, up / std)
    spread = np.sqrt(np.maximum(down[:, None] ** 2 + up**2 - 2 * shared, 1e-18))
    gap = estimate.ability[:, None] - estimate.ability
    return np.asarray(gap / np.where(gap > 0, spread, spread.T))


def _allow_for_bias(ends: Floats, unbiased: Estimate) -> Floats:
    """Stretch each interval to hold the unbiased estimate's 90% interval.

    The task model's EM pulls abilities towards the middle, far so where most rows are ties, by an
    amount that more data does not remove and resampling cannot see. The two intervals together
    cover about 95%.
    """
    low, high = unbiased.interval(_Z_90)
    return np.stack([np.minimum(ends[0], low), np.maximum(ends[1], high)])


def _standings(
    names: list[str],
    scores: Floats,
    errors: Floats | None,
    leads: Floats | None,
    played: Floats,
    ranked: int,
) -> tuple[Standing, ...]:
    """Lines for policies in board order, of which the first `ranked` are not provisional.

    `errors` (3, N) holds each one's std, low and high.
    """
    std = low = high = best = worst = [None] * len(names)
    if errors is not None and leads is not None:
        std, low, high = errors.tolist()
        # A policy could hold any place that is not taken by one clearly ahead of it or behind it.
        clear = leads[:ranked, :ranked] > _Z_95
        best, worst = (1 + clear.sum(axis=0)).tolist(), (ranked - clear.sum(axis=1)).tolist()
    return tuple(
        Standing(
            policy=name,
            rank=place + 1 if place < ranked else None,
            score=float(scores[place]),
            std=std[place],
            low=low[place],
            high=high[place],
            rank_low=best[place] if place < ranked else None,
            rank_high=worst[place] if place < ranked else None,
            comparisons=int(played[place]),
            provisional=place >= ranked,
        )
        for place, name in enumerate(names)
    )
