"""What attacks do to the board, whether the audit names the attackers, and whom else it names.

python -m benchmarks.manipulation ../shared/data/comparisons.csv --parts known honest
"""

import argparse
import time
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.manipulation_arenas import Arena, exported
from benchmarks.manipulation_attacks import (
    SIMULATED_TARGET,
    Scenario,
    crashes,
    dropped_losses,
    false_results,
    late_turn,
    reversed_losses,
)
from benchmarks.ranking_attacks import HARDER, KNOWN, SHOWN, standing
from robot_arena.sheets.files import Table
from robot_arena.stats import rank
from robot_arena.stats.audit import audit

ARENAS = {
    "820 sessions, 7 labs, 7 policies": Arena(),
    "200 sessions": Arena(sessions=200),
    "4,000 sessions, 4 labs": Arena(sessions=4000, labs=4),
    "4,000 sessions, 40 labs, 20 policies": Arena(sessions=4000, labs=40, policies=20),
    "820 sessions, labs pick their own pairs": Arena(focus=1.0),
    "820 sessions, labs differ twice as much": Arena(taste=0.3),
    "4,000 sessions, labs differ twice as much": Arena(sessions=4000, taste=0.3),
    "4,000 sessions, labs differ four times as much": Arena(sessions=4000, taste=0.6),
}
SMALL, LARGE = Arena(), Arena(sessions=4000)

Named = Iterator[tuple[str, Scenario]]


def known(table: pd.DataFrame) -> Named:
    for attack in KNOWN:
        yield attack.name, false_results(table, attack)
    for attack in KNOWN:
        yield f"{attack.name}, no progress", false_results(table, attack, progress=False)


def limits(table: pd.DataFrame) -> Named:
    for attack in HARDER:
        yield attack.name, false_results(table, attack)
    for labs, share in ((1, 0.5), (1, 1), (3, 0.5), (3, 1), (4, 1)):
        name = f"real labs: {labs} reverse {share:.0%} of losses"
        yield name, reversed_losses(table, labs, share, KNOWN[0].target)


def sessions() -> Named:
    for arena in (SMALL, LARGE):
        for name, scenario in {
            "a lab lets all losses expire": dropped_losses(arena, 1, "expired"),
            "a lab lets half expire": dropped_losses(arena, 0.5, "expired"),
            "a lab abandons half, after scoring": dropped_losses(arena, 0.5, "abandoned"),
            "crashes in half its losses, uncounted": crashes(arena, 0.5, forfeit=False),
            "crashes in half its losses, as forfeits": crashes(arena, 0.5, forfeit=True),
            "a lab reverses half the losses": reversed_losses(arena, 1, 0.5, SIMULATED_TARGET),
            "a lab reverses losses in its last 40": late_turn(arena, 40),
            "4 labs reverse all losses": reversed_losses(arena, 4, 1, SIMULATED_TARGET),
        }.items():
            yield f"{arena.sessions:,}: {name}", scenario


def accused(table: pd.DataFrame) -> set[str | None]:
    return {each.organization or each.policy for each in audit(table, boards=False).findings}


def report_attacks(scenarios: Named, methods: Sequence[str], seeds: int) -> None:
    """A move is the mean size of the target's change in its earlier std, with the mean's sign."""
    _print_row("Attack", [*methods, "All named", "Noticed", "Honest named"])
    before, last = [], None
    for name, scenario in scenarios:
        moves, counts = [], []
        for seed in range(seeds):
            run = scenario(np.random.default_rng(seed))
            if run.before is not last or run.target not in {line.policy for line in before}:
                before = [standing(run.before, each, run.target, True) for each in methods]
                last = run.before
            moves.append(
                [
                    (standing(run.after, method, run.target).score - line.score) / (line.std or 1)
                    for method, line in zip(methods, before, strict=True)
                ]
            )
            named, guilty = accused(run.after), run.culprits | {run.target}
            counts.append((run.culprits <= named, bool(named & guilty), bool(named - guilty)))
        usual = np.copysign(np.mean(np.abs(moves), axis=0), np.mean(moves, axis=0))
        rates = (f"{rate:.0%}" for rate in np.mean(counts, axis=0))
        _print_row(name, [*(f"{move:+.2f}" for move in usual), *rates])


def honest_tables(table: pd.DataFrame) -> dict[str, Callable[[np.random.Generator], pd.DataFrame]]:
    def drawn(arena: Arena, random: np.random.Generator) -> pd.DataFrame:
        return exported(arena.draw(random))

    return {
        "a random half of the real table": lambda random: table.sample(
            frac=0.5, random_state=random
        ),
        **{name: partial(drawn, arena) for name, arena in ARENAS.items()},
    }


def report_false_alarms(table: pd.DataFrame, arenas: int) -> None:
    print(f"Findings in the untouched table: {len(audit(table).findings)}")
    _print_row("Honest arena", ["Any finding"])
    for name, draw in honest_tables(table).items():
        alarms = [bool(accused(draw(np.random.default_rng(seed)))) for seed in range(arenas)]
        _print_row(name, [f"{np.mean(alarms):.1%}"])
    alarms = []
    for seed in range(arenas // 3):
        rows = exported(SMALL.draw(np.random.default_rng(seed))).sort_values("completed_at")
        alarms.append(any(accused(rows[: len(rows) * tenth // 10]) for tenth in range(1, 11)))
    _print_row("820 sessions, audited ten times as it grows", [f"{np.mean(alarms):.1%}"])


def report_speed() -> None:
    _print_row("CPU seconds", ["One fit", "Findings", "With boards", "In fits"])
    for size, labs, policies in (
        (4000, 12, 10),
        (40_000, 50, 20),
        (40_000, 50, 200),
        (40_000, 500, 200),
    ):
        table = exported(Arena(size, labs, policies).draw(np.random.default_rng(0)))
        seconds = [_seconds(job, table) for job in (rank, partial(audit, boards=False), audit)]
        cells = (f"{each:.2f}" for each in (*seconds, seconds[2] / seconds[0]))
        _print_row(f"{size:,} sessions, {labs} labs, {policies} policies", cells)


def _seconds(job: Callable[[Table], object], table: Table) -> float:
    return min(timeit.repeat(partial(job, table), timer=time.process_time, repeat=2, number=1))


def _print_row(name: str, cells: Iterable[str]) -> None:
    print(f"{name:48}", *(f"{cell:>12}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparisons")
    parts = ("known", "honest", "limits", "sessions", "speed")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:2])
    parser.add_argument("--methods", nargs="*", default=SHOWN)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--arenas", type=int, default=300)
    given = parser.parse_args()
    table = pd.read_csv(given.comparisons)
    attacks = {"known": known(table), "limits": limits(table), "sessions": sessions()}
    for part in given.parts:
        if part == "honest":
            report_false_alarms(table, given.arenas)
        elif part == "speed":
            report_speed()
        else:
            report_attacks(attacks[part], given.methods, given.seeds)


if __name__ == "__main__":
    main()
