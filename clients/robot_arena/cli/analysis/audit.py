"""`arena audit`: signs of manipulation in a table of sessions."""

from pathlib import Path
from typing import Annotated, Any

import typer

from robot_arena.cli.analysis.table_options import note_reading, reads_tables
from robot_arena.cli.output import Format, FormatOption, printable, show
from robot_arena.sheets import ReadOptions

_COLUMNS = ("kind", "organization", "evaluator", "policy", "p_value", "message")


@reads_tables()
def audit(
    file: Annotated[Path, typer.Argument(help="A table, best from `arena export --all`.")],
    method: Annotated[
        str, typer.Option(metavar="M", help="Ranks the board without each organization.")
    ] = "joint",
    min_comparisons: Annotated[
        int | None, typer.Option(min=0, help="On those boards, a policy with fewer is provisional.")
    ] = None,
    output: FormatOption = Format.TABLE,
    *,
    options: ReadOptions,
) -> None:
    """Look for manipulation in a table of sessions. Needs no arena, and changes nothing."""
    from robot_arena.stats.audit import audit as audit_table

    report = audit_table(
        file,
        method=method.strip().lower(),
        min_comparisons=min_comparisons,
        options=options,
    ).to_dict()
    if output is Format.TABLE:
        _show_for_people(report)
    else:
        show(report["findings"], output, document=report, columns=_COLUMNS)
    if output is not Format.JSON:
        note_reading(report["read_as"], report["warnings"])


def _show_for_people(report: dict[str, Any]) -> None:
    sessions = f"{report['sessions']:,} session{'s' * (report['sessions'] != 1)}"
    print(f"Findings in {sessions}: {len(report['findings']) or 'none'}")
    for finding in report["findings"]:
        print(printable(f"- {finding['kind']}: {finding['message']}"))
    if not report["organizations"]:
        return
    moves = {board["organization"]: _move(board) for board in report["without_organization"]}
    organizations = [
        {
            "organization": line["organization"],
            "comparisons": line["comparisons"],
            "share": _percent(line["share"]),
            "completion": _percent(line["completion"]),
            "largest move without it": moves.get(line["organization"]),
        }
        for line in report["organizations"]
    ]
    policies = [
        {
            "policy": line["policy"],
            "comparisons": line["comparisons"],
            "main source": line["main_source"],
            "share": _percent(line["main_share"]),
        }
        for line in report["policies"]
    ]
    for rows in (organizations, policies):
        print()
        show(rows, Format.TABLE)


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"


def _move(board: dict[str, Any]) -> str:
    line = next(line for line in board["policies"] if line["policy"] == board["most_moved"])
    if line["change"] is None:
        return f"{line['policy']} has no comparisons left"
    before, after = (line[key] or "provisional" for key in ("rank", "rank_without"))
    return f"{line['policy']} {line['change']:+.0f}, rank {before} to {after}"
