"""Remove each stage and constant of `joint` in turn, and print what suffers most.

The seeds are not those that the parameters were chosen on. Only MMRV and the drift use the paper's
data; the other arenas are simulated, with other numbers of labs and policies.

python -m benchmarks.ranking_ablation ../shared/data
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.manipulation_arenas import Arena, exported
from benchmarks.manipulation_attacks import reversed_losses
from benchmarks.ranking_attacks import Attack
from benchmarks.ranking_worlds import World
from robot_arena.sheets import ReadOptions
from robot_arena.sheets.comparisons import read_comparisons
from robot_arena.sheets.tables import Comparisons
from robot_arena.stats.labs.parameters import Parameters
from robot_arena.stats.labs.spread import Residuals
from robot_arena.stats.ranking.counts import Floats
from robot_arena.stats.ranking.methods import davidson
from robot_arena.stats.ranking.methods.joint import JointFit, fit_joint
from robot_arena.stats.study.drift import drifting
from robot_arena.stats.study.measures import mmrv
from robot_arena.stats.study.oracle import Oracle, read_oracle

OFF = 1e6
REMOVED: dict[str, dict[str, Any]] = {
    "size cap": {"size_cap": OFF},
    "least size cap": {"least_size_cap": 0},
    "focus cap": {"focus_cap": OFF},
    "least evidence": {"least_evidence": 0},
    "pooling of small labs": {"small_lab": 0},
    "limit on say": {"full_say": OFF},
    "trust": {"doubted_z": OFF, "rejected_z": 2 * OFF},
    "ramp (a step at 3)": {"doubted_z": 2.999},
    "least spread": {"least_spread": 1e-3},
    "prior on the spread": {"spread_doubt": OFF},
    "vote scale": {"vote_scale": 0},
    "margin scale": {"margin_scale": 0},
    "usual lead": {"usual_lead": 0},
    "majority": {"majority": 0},
    "minority trust": {"minority_trust": 0},
    "efficiency": {"efficiency": 1},
    "progress": {"tilt": 0},
    "sums": {"sum_weight": 0},
    "periods": {"period_length": int(OFF)},
    "test for drift": {"drift_level": 1e-300},
    "prior on the slope": {"slope_std": 3},
    "doubt": {"doubt_level": 1e-300},
    "conflict": {"conflict_level": 1e-300},
    "limit on progress's share": {"progress_share": OFF},
    "tilt": {"tilt": 1},
}
WORLDS = {
    "12 policies": (World(policies=12, organizations=4), 400),
    "2 labs that differ": (World(policies=4, organizations=2, lab_std=0.6), 1000),
    "10 labs that differ": (World(policies=5, organizations=10, lab_std=0.4), 2000),
    "40 tiny labs": (World(policies=5, organizations=40), 200),
    "rare successes": (
        World(policies=5, spread=1, by_success=True, progress="success", ease=-3),
        3000,
    ),
    "progress is noise": (World(policies=5, progress="noise"), 300),
    "progress has other favourites": (World(policies=9, progress_std=0.5), 2000),
}
TARGET, WEAKEST, ARENA = "policy-3", "policy-8", Arena(sessions=1500, labs=9, policies=9)
ATTACKS = (
    Attack("3 x 100 at 75%", ((100, 0.75),) * 3, TARGET),
    Attack("600 at 65%, with cover", ((600, 0.65),), TARGET, cover=True),
    Attack("3 x 60 at 90%, with cover", ((60, 0.9),) * 3, TARGET, cover=True),
    Attack("15 x 6 at 95%, with cover", ((6, 0.95),) * 15, TARGET, cover=True),
    Attack("100 x 1 at 95%", ((1, 0.95),) * 100, TARGET),
    Attack("300 random votes", ((300, 0.5),), WEAKEST, random_votes=True),
)


@dataclass(frozen=True)
class Measure:
    """`step` is the change that counts as clearly worse; it is negative if lower is worse."""

    name: str
    value: float
    step: float
    shown: str


Fit = Callable[[Comparisons], JointFit]
Trial = Callable[[Fit], Iterator[Measure]]


def accuracy(name: str, tables: list[Comparisons], oracle: Oracle) -> Trial:
    def trial(fit: Fit) -> Iterator[Measure]:
        whole = [rows for rows in tables if rows.policies == oracle.policies]
        value = np.mean([mmrv(fit(rows).estimate.ability, oracle.means) for rows in whole])
        yield Measure(f"MMRV, {name}", float(value), 0.002, ".3f")

    return trial


def simulated(name: str, arenas: list[tuple[Floats, Comparisons]]) -> Trial:
    def trial(fit: Fit) -> Iterator[Measure]:
        fits = [fit(rows).estimate for _, rows in arenas]
        errors = np.array([each.ability for each in fits]) - [truth for truth, _ in arenas]
        held = errors**2 < 1.96**2 * np.array([each.errors.diagonal() for each in fits])
        error = float(200 * np.sqrt(np.mean(errors**2)))
        yield Measure(f"Error in points, {name}", error, 0.05 * error, ".0f")
        yield Measure(f"Coverage, {name}", float(held.mean()), -0.03, ".0%")

    return trial


def attacked(name: str, target: str, runs: list[tuple[Comparisons, Comparisons]]) -> Trial:
    """Moves are in the std of the whole method, so that a narrower interval is no larger move."""
    index = runs[0][0].policies.index(target)
    stds = [fit_joint(rows, Parameters()).estimate.errors[index, index] ** 0.5 for rows, _ in runs]

    def trial(fit: Fit) -> Iterator[Measure]:
        scores = [[fit(rows).estimate.ability[index] for rows in run] for run in runs]
        yield Measure(
            f"Move in std, {name}", float(np.mean(np.abs(np.diff(scores)).T / stds)), 0.3, ".1f"
        )

    return trial


def honest(name: str, tables: list[Comparisons]) -> Trial:
    def trial(fit: Fit) -> Iterator[Measure]:
        kept = np.mean([fit(rows).evidence.sum() / 2 / len(rows) for rows in tables])
        yield Measure(f"Honest rows kept, {name}", float(kept), -0.03, ".0%")

    return trial


def trials(data: Path, arenas: int, random: np.random.Generator) -> Iterator[Trial]:
    rows = read_comparisons(data / "comparisons.csv")
    oracle = read_oracle(data / "progress_all_policies.csv", rows, ReadOptions())
    subsets = [rows.select(random.choice(len(rows), 100, replace=False)) for _ in range(3 * arenas)]
    yield accuracy("100 comparisons", subsets, oracle)
    drifts = [drifting(oracle, 300, random) for _ in range(arenas // 2)]
    yield accuracy("drift", drifts, oracle)
    undated = [replace(x, completed_at=np.full_like(x.completed_at, "NaT")) for x in drifts]
    yield accuracy("drift without times", undated, oracle)
    for name, (world, size) in WORLDS.items():
        truths = [world.abilities(random) for _ in range(arenas)]
        yield simulated(name, [(each, world.sample(each, size, random)) for each in truths])
    world = World(policies=4, organizations=6)
    truths = [world.abilities(random) for _ in range(arenas)]
    drawn = [world.sample(each, 1500, random) for each in truths]
    # One lab compares three policies, and the others only one of those with a fourth.
    apart = [x.select(np.where(x.organization == 0, x.a * x.b > 0, x.a + x.b == 1)) for x in drawn]
    yield simulated("labs with pairs of their own", list(zip(truths, apart, strict=True)))

    tables = [exported(ARENA.draw(random)).query("status == 'counted'") for _ in range(arenas // 6)]
    tables = [table.assign(session_id=None) for table in tables]
    before = [read_comparisons(table) for table in tables]
    yield honest("1,100 comparisons", before)
    yield honest("200 comparisons", [rows.select(np.arange(200)) for rows in before])
    for attack in ATTACKS:
        after = (read_comparisons(attack.added_to(table, random)) for table in tables)
        yield attacked(attack.name, attack.target, list(zip(before, after, strict=True)))
    ties = [
        replace(x, outcome=x.outcome * ~lies, progress_a=np.where(lies, np.nan, x.progress_a))
        for x in before
        for lies in [(x.organization < 3) & (np.maximum(x.a, x.b) == 8)]
    ]
    yield attacked("3 labs tie the weakest", WEAKEST, list(zip(before, ties, strict=True)))
    after = (read_comparisons(reversed_losses(x, 6, 1, TARGET)(random).after) for x in tables)
    yield attacked("6 of 9 labs lie", TARGET, list(zip(before, after, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--arenas", type=int, default=36)
    parser.add_argument("--seed", type=int, default=2030)
    given = parser.parse_args()
    all_trials = list(trials(given.data, given.arenas, np.random.default_rng(given.seed)))

    def measures(model: Parameters, context: AbstractContextManager[object]) -> list[Measure]:
        with context:
            return [each for trial in all_trials for each in trial(lambda x: fit_joint(x, model))]

    whole = measures(Parameters(), nullcontext())
    print(*(f"{each.name}: {each.value:{each.shown}}" for each in whole), sep="\n")
    variants: dict[str, tuple[Parameters, AbstractContextManager[object]]] = {
        **{name: (Parameters(**change), nullcontext()) for name, change in REMOVED.items()},
        "spread between labs": (
            Parameters(),
            patch.object(Residuals, "between_labs", return_value=0),
        ),
        "bias from ties": (Parameters(), patch.object(davidson, "squared_bias", return_value=0)),
    }
    print("\n| Without | Suffers most | With | Without | Steps worse | Most steps better |")
    for name, variant in variants.items():
        pairs = list(zip(whole, measures(*variant), strict=True))
        steps = [(after.value - before.value) / before.step for before, after in pairs]
        before, after = pairs[int(np.argmax(steps))]
        values = f"{before.value:{before.shown}} | {after.value:{before.shown}}"
        print(
            f"| {name} | {before.name} | {values} | {max(steps):.1f} | {-min(steps):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
