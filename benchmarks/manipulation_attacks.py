"""Ways to cheat. Each gives a table before and after, the policy at stake and the culprits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.manipulation_arenas import Arena, exported
from benchmarks.ranking_attacks import Attack

SIMULATED_TARGET = "policy-3"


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
        _swap(after, swap, "policy")
        _reverse_results(after, swap)
        if not progress:
            after.loc[added, ["progress_a", "progress_b"]] = np.nan
        # So would a new account in a real lab, so an insider's rows go to the lab's own people.
        for lab, people in table.groupby("organization").evaluator:
            rows = added & (after.organization == lab)
            after.loc[rows, "evaluator"] = random.choice(people, rows.sum())
        return Run(table, after, attack.target, set(after.organization[added]))

    return run


def reversed_losses(source: pd.DataFrame | Arena, labs: int, share: float, target: str) -> Scenario:
    """The largest labs run the sessions drawn for them, and report a share of losses as wins."""

    def run(random: np.random.Generator) -> Run:
        table = exported(source.draw(random)) if isinstance(source, Arena) else source
        liars = set(table.organization.value_counts().index[:labs])
        lies = _losses(table, target, share, random) & table.organization.isin(liars)
        _reverse_results(after := table.copy(), lies)
        return Run(table, after, target, liars)

    return run


def late_turn(arena: Arena, comparisons: int) -> Scenario:
    """The largest lab is honest until its last comparisons of the target, which all become wins."""

    def run(random: np.random.Generator) -> Run:
        table = exported(arena.draw(random))
        lab, target = table.organization.value_counts().index[0], SIMULATED_TARGET
        drawn = (table[["policy_a", "policy_b"]] == target).any(axis=1) & (table.preference != "")
        late = table.completed_at[drawn & (table.organization == lab)].nlargest(comparisons)
        lies = _losses(table, target, 1, random) & table.index.isin(late.index)
        _reverse_results(after := table.copy(), lies)
        return Run(table, after, target, {lab})

    return run


def dropped_losses(arena: Arena, share: float, status: str) -> Scenario:
    """The largest lab leaves unfinished a share of the sessions that its favourite loses."""

    def run(random: np.random.Generator) -> Run:
        table = arena.draw(random)
        lab = table.organization.value_counts().index[0]
        drop = _losses(table, SIMULATED_TARGET, share, random) & (table.organization == lab)
        after = table.assign(status=table.status.mask(drop, status))
        return Run(exported(table), exported(after), SIMULATED_TARGET, {lab})

    return run


def crashes(arena: Arena, share: float, *, forfeit: bool) -> Scenario:
    """A policy's server fails in a share of the sessions that it would lose, at every lab."""

    def run(random: np.random.Generator) -> Run:
        table, target = arena.draw(random), SIMULATED_TARGET
        crashed, after = _losses(table, target, share, random), table.copy()
        if forfeit:  # a loss with no progress; after a crash of A, B is never run
            after.loc[crashed & (table.policy_a == target), ["progress_a", "progress_b"]] = 0, None
            after.loc[crashed & (table.policy_b == target), "progress_b"] = 0
        else:
            after.loc[crashed, "status"] = "policy-failed"
        return Run(exported(table), exported(after), target, {target})

    return run


def _losses(
    table: pd.DataFrame, policy: str, share: float, random: np.random.Generator
) -> pd.Series:
    lost_as_a = (table.policy_a == policy) & (table.preference == "B")
    lost_as_b = (table.policy_b == policy) & (table.preference == "A")
    counted = table.get("status", "counted") == "counted"
    return (lost_as_a | lost_as_b) & counted & (random.random(len(table)) < share)


def _swap(table: pd.DataFrame, rows: np.ndarray | pd.Series, column: str) -> None:
    pair = [f"{column}_a", f"{column}_b"]
    table.loc[rows, pair] = table.loc[rows, pair[::-1]].to_numpy()


def _reverse_results(table: pd.DataFrame, rows: np.ndarray | pd.Series) -> None:
    _swap(table, rows, "progress")
    table.loc[rows, "preference"] = table.preference[rows].replace({"A": "B", "B": "A"})
