"""Looks for manipulation in a table of sessions. A finding is evidence for a person to weigh."""

from typing import Any

import numpy as np

from robot_arena.sheets import ReadOptions
from robot_arena.sheets.comparisons import read_sessions
from robot_arena.sheets.files import Table
from robot_arena.sheets.statuses import STATUSES
from robot_arena.sheets.tables import Sessions, TableError
from robot_arena.stats.audit import disagreement, influence, votes
from robot_arena.stats.audit.completion import completion_findings
from robot_arena.stats.audit.findings import Audit, Finding
from robot_arena.stats.audit.reference import Results
from robot_arena.stats.audit.sources import Sources
from robot_arena.stats.labs.consensus import decisive
from robot_arena.stats.labs.parameters import Parameters
from robot_arena.stats.ranking.engine import DEFAULT_METHOD, MAX_POLICIES, METHODS

__all__ = ["Audit", "Finding", "audit"]

_MOST_SPLITS = 3


def audit(
    table: Table | Sessions,
    *,
    method: str = DEFAULT_METHOD,
    min_comparisons: int | None = None,
    boards: bool = True,
    options: ReadOptions | None = None,
) -> Audit:
    """Audit a path, a DataFrame or a dict of columns, with its uncounted rows if it has them.

    `boards` refits the board without each organization, by `method` and `min_comparisons`; the
    findings depend on none of the three. Raises `TableError` for a table that cannot be used.
    """
    sessions = (
        table if isinstance(table, Sessions) else read_sessions(table, options or ReadOptions())
    )
    if method not in METHODS:
        raise TableError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    if not len(sessions.rows):
        raise TableError("The table has no sessions.")
    if set(sessions.statuses).isdisjoint(STATUSES):
        raise TableError(" ".join(["There is nothing to audit.", *sessions.rows.warnings]))
    if len(sessions.rows.policies) > MAX_POLICIES:
        raise TableError(f"The table is over the limit of {MAX_POLICIES:,} policies.")
    sources = Sources.of(sessions.rows)
    findings = _findings(sessions, sources)
    counted = sessions.counted()
    named = {finding.organization for finding in findings}
    policies = influence.describe_policies(counted)
    warnings = [*sessions.rows.warnings, *_blind_spots(sessions, sources)]
    without: list[dict[str, Any]] = []
    if boards:
        without, notes = influence.boards_without(counted, named, method, min_comparisons)
        warnings += notes
    warnings += [
        f"{line['main_share']:.0%} of the {line['comparisons']} comparisons of {line['policy']}"
        f" come from {line['main_source']}."
        for line in policies
        if line["mostly_one_source"] and len(counted.organizations) > 1
    ]
    return Audit(
        findings=tuple(findings),
        sessions=len(sessions.rows),
        comparisons=len(counted),
        organizations=influence.describe_organizations(sessions),
        policies=policies,
        without_organization=without,
        warnings=tuple(warnings),
        read_as=sessions.rows.read_as,
    )


def _findings(sessions: Sessions, sources: Sources) -> list[Finding]:
    rows, counted = sessions.rows, sessions.having("counted")
    if rows.scene is not None:  # the tests take rows as independent, so each scene gives one
        first = np.unique(np.where(counted, rows.scene, -1), return_index=True)[1]
        counted &= (rows.scene < 0) | np.isin(np.arange(len(rows)), first)
    findings: list[Finding] = []
    undisputed = np.where(counted, 1.0, np.nan)
    for remaining in range(_MOST_SPLITS, -1, -1):
        score = decisive(rows) * undisputed
        found, left = disagreement.disagreements(rows, score, sources, votes=True)
        crowds = disagreement.crowds(rows, left, sources) if left else []
        split = left and remaining and disagreement.clearest_split(rows, left, sources)
        # A camp that compares little else is told apart by that.
        if not split or split.policy in {each.policy for each in crowds}:
            break
        # Either camp may be the honest one, so nobody is judged by this policy's results.
        findings.append(split)
        disputed = rows.policies.index(str(split.policy))
        undisputed[(rows.a == disputed) | (rows.b == disputed)] = np.nan
    findings += found + crowds
    if left:
        # A coin's votes on a weak policy are among the rows taken out, so this test needs all.
        whole = Results.of(rows, score, Parameters().vote_scale, sources) if found else left
        findings += votes.random_votes(whole, left, sources) + votes.side_bias(left, sources)
        named = {each.organization or each.evaluator for each in findings}
        in_periods = disagreement.in_periods(rows, left, sources)
        findings += [x for x in in_periods if (x.organization or x.evaluator) not in named]
    # False votes come with progress to match, and that is one finding, not two.
    told = {(each.organization, each.evaluator, each.policy) for each in findings}
    share = (1 + rows.progress_a - rows.progress_b) / 2 * undisputed
    found = disagreement.disagreements(rows, share, sources, votes=False)[0]
    findings += [
        each for each in found if (each.organization, each.evaluator, each.policy) not in told
    ]
    findings += votes.contradictions(rows, counted, sources)
    findings += completion_findings(sessions, sources, score)
    return sorted(findings, key=lambda finding: finding.p_value)


def _blind_spots(sessions: Sessions, sources: Sources) -> list[str]:
    spots = []
    if not sources.named.any():
        spots.append("No organization or evaluator is named, so none could be checked.")
    elif sources.labs < 3:
        spots.append(
            "With fewer than three organizations or evaluators, there is no majority to check"
            " results against."
        )
    if sessions.statuses == ("counted",):
        spots.append(
            "Completion was not checked, because every row is counted. `arena export --all` adds"
            " the other sessions."
        )
    return spots
