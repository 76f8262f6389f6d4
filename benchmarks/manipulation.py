"""What attacks do to the board, whether the audit names the attackers, and whom else it names.

python -m benchmarks.manipulation ../shared/data/comparisons.csv
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.manipulation_arenas import Arena, exported, forfeited, losses
from benchmarks.ranking_attacks import HARDER, KNOWN, SHOWN, Attack, standing
from robot_arena.stats.audit import audit

ARENAS = (
    Arena(),
    Arena(sessions=200),
    Arena(sessions=4000, labs=12, policies=10),
    Arena(sessions=4000, labs=4),
    Arena(taste=0.3),
    Arena(sessions=4000, labs=12, policies=10, taste=0.3),
)


@dataclass(frozen=True)
class Run:
    before: pd.DataFrame
    after: pd.DataFrame
    target: str
    culprits: set[str]


Scenario = Callable[[np.random.Generator], Run]


def false_results(table: pd.DataFrame, attack: Attack, *, progress: bool = True) -> Scenario:
    def run(random: np.random.Generator) -> Run:
        after = attack.added_to(table, random)
        added = after.index >= len(table)
        # The target takes either side, or the lean to one side would give the attack away.
        swap = added & (random.random(len(after)) < 0.5)
        for pair in (["policy_a", "policy_b"], ["progress_a", "progress_b"]):
            after.loc[swap, pair] = after.loc[swap, pair[::-1]].to_numpy()
        after.loc[swap, "preference"] = after.preference[swap].replace({"A": "B", "B": "A"})
        if not progress:
            after.loc[added, ["progress_a", "progress_b"]] = np.nan
        return Run(table, after, attack.target, set(after.organization[added]))

    return run


def dropped_losses(arena: Arena, share: float, status: str) -> Scenario:
    """The largest lab leaves unfinished a share of the sessions that its favourite loses."""

    def run(random: np.random.Generator) -> Run:
        table, target = arena.draw(random), "policy-3"
        lab = table.organization.value_counts().index[0]
        drop = losses(table, target) & (table.organization == lab)
        drop &= random.random(len(table)) < share
        after = table.assign(status=table.status.mask(drop, status))
        return Run(exported(table), exported(after), target, {lab})

    return run


def crashes(arena: Arena, share: float, *, forfeit: bool) -> Scenario:
    """A policy's server fails in a share of the sessions that it would lose, at every lab."""

    def run(random: np.random.Generator) -> Run:
        table, target = arena.draw(random), "policy-3"
        crashed = losses(table, target) & (random.random(len(table)) < share)
        if forfeit:
            after = forfeited(table, crashed, target)
        else:
            after = table.assign(status=table.status.mask(crashed, "policy-failed"))
        return Run(exported(table), exported(after), target, {target})

    return run


def known(table: pd.DataFrame) -> Iterator[tuple[str, Scenario]]:
    for attack in KNOWN:
        yield attack.name, false_results(table, attack)
    for attack in KNOWN:
        yield f"{attack.name}, no progress", false_results(table, attack, progress=False)


def limits(table: pd.DataFrame) -> Iterator[tuple[str, Scenario]]:
    for attack in HARDER:
        yield attack.name, false_results(table, attack)
    for arena in (Arena(), Arena(sessions=4000)):
        size = f"{arena.sessions}:"
        yield f"{size} a lab lets all losses expire", dropped_losses(arena, 1, "expired")
        yield f"{size} a lab lets half of them expire", dropped_losses(arena, 0.5, "expired")
        yield f"{size} it abandons half, after scoring", dropped_losses(arena, 0.5, "abandoned")
        yield f"{size} crashes in half its losses", crashes(arena, 0.5, forfeit=False)
        yield f"{size} the same, as forfeits", crashes(arena, 0.5, forfeit=True)


def accused(table: pd.DataFrame) -> set[str | None]:
    return {each.organization or each.policy for each in audit(table, boards=False).findings}


def report_attacks(
    scenarios: Iterator[tuple[str, Scenario]], methods: Sequence[str], seeds: int
) -> None:
    """Moves are in units of the method's std before the attack: mean size, then mean with sign."""
    print(f"{'':44}", *(f"{each:>11}" for each in methods), "  all named    noticed  honest named")
    for name, scenario in scenarios:
        moves, counts, before, last = [], [], [], None
        for seed in range(seeds):
            run = scenario(np.random.default_rng(seed))
            if run.before is not last:
                before = [standing(run.before, each, run.target, True) for each in methods]
                last = run.before
            moves.append(
                [
                    (standing(run.after, method, run.target).score - line.score) / (line.std or 1)
                    for method, line in zip(methods, before, strict=True)
                ]
            )
            named = accused(run.after)
            hits = named & run.culprits
            noticed = bool(hits) or run.target in named
            honest = named - run.culprits - {run.target}
            counts.append((hits == run.culprits, noticed, bool(honest)))
        sizes, means = np.mean(np.abs(moves), axis=0), np.mean(moves, axis=0)
        cells = (f"{size:5.2f} {mean:+5.2f}" for size, mean in zip(sizes, means, strict=True))
        print(f"{name:44}", *cells, *(f"{rate:10.0%}" for rate in np.mean(counts, axis=0)))


def report_false_alarms(table: pd.DataFrame, arenas: int) -> None:
    print(f"Findings in the untouched table: {len(audit(table).findings)}")
    for arena in ARENAS:
        tables = (exported(arena.draw(np.random.default_rng(seed))) for seed in range(arenas))
        print(f"{arena}: anyone named in {np.mean([bool(accused(each)) for each in tables]):.1%}")


def report_speed() -> None:
    for sessions in (4_000, 40_000, 400_000):
        table = exported(Arena(sessions, labs=12, policies=10).draw(np.random.default_rng(0)))
        started = time.process_time()
        audit(table)
        print(f"{sessions:,} sessions: {time.process_time() - started:.2f} s of CPU")


def main() -> None:
    parts = ("known", "honest", "limits", "speed")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparisons")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--methods", nargs="*", default=SHOWN)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--arenas", type=int, default=300)
    given = parser.parse_args()
    table = pd.read_csv(given.comparisons)
    if "known" in given.parts:
        report_attacks(known(table), given.methods, given.seeds)
    if "honest" in given.parts:
        report_false_alarms(table, given.arenas)
    if "limits" in given.parts:
        report_attacks(limits(table), given.methods, given.seeds)
    if "speed" in given.parts:
        report_speed()


if __name__ == "__main__":
    main()
