"""`arena rank`: a board from a table of comparisons."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from robot_arena import stats
from robot_arena.cli.analysis.table_options import flags_of, note_reading, reads_tables
from robot_arena.cli.output import Format, FormatOption, show
from robot_arena.sheets import ReadOptions

if TYPE_CHECKING:
    from robot_arena.stats import Ranking


def _filter(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description, rich_help_panel="Filters")


def _task(description: str, *flags: str) -> Any:
    return typer.Option(*flags, help=description, rich_help_panel="The task method")


@reads_tables()
def rank(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(help="Needs policy_a, policy_b and preference, or winner and loser.")
    ],
    method: Annotated[
        str, typer.Option(metavar="M", help="joint, task, davidson, bt, elo or progress.")
    ] = "joint",
    seed: Annotated[int, typer.Option(help="For the task method's start and bootstrap.")] = 0,
    min_comparisons: Annotated[
        int | None,
        typer.Option(
            help="A policy with fewer is provisional. Default: 10 to 100, by its rivals'."
        ),
    ] = None,
    intervals: Annotated[bool, typer.Option(help="Give 95% intervals.")] = True,
    chances: Annotated[
        bool,
        typer.Option("--chances", help="Show the chance that each policy is better than another."),
    ] = False,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="Show what preference and progress each say, and by whom."),
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the board, as PNG, SVG or PDF.")
    ] = None,
    output: FormatOption = Format.TABLE,
    category: Annotated[list[str] | None, _filter("NAME", "Only this one; repeatable.")] = None,
    organization: Annotated[list[str] | None, _filter("NAME", "Only this one; repeatable.")] = None,
    since: Annotated[str | None, _filter("DATE", "From this UTC day or ISO time.")] = None,
    until: Annotated[str | None, _filter("DATE", "Up to and including this day or time.")] = None,
    buckets: Annotated[int, _task("Latent kinds of task.")] = 60,
    iterations: Annotated[int, _task("The most EM iterations.")] = 60,
    step_clip: Annotated[float, _task("The largest Newton step at first.")] = 1.0,
    step_decay: Annotated[float, _task("What each iteration multiplies that by.")] = 0.99,
    l2_theta: Annotated[float, _task("The penalty on abilities.")] = 0.01,
    l2_psi: Annotated[float, _task("The penalty on a policy's offset in a bucket.")] = 0.01,
    tolerance: Annotated[float, _task("Stop when no ability moves this much.")] = 1e-4,
    start_std: Annotated[float, _task("The spread of the random start.")] = 0.1,
    restarts: Annotated[int, _task("Starts to fit; the likeliest is kept.")] = 1,
    progress_term: Annotated[bool, _task("Also use progress.", "--progress-term")] = False,
    progress_std: Annotated[float, _task("The noise in a progress score.")] = 0.3,
    progress_weight: Annotated[float, _task("The weight of the progress term.")] = 1.0,
    resamples: Annotated[int | None, _task("For the bootstrap; else 30 to 200, by size.")] = None,
    *,
    options: ReadOptions,
) -> None:
    """Rank the policies in a table of comparisons. Needs no arena."""
    if chances and not intervals:
        raise stats.TableError("--chances needs intervals; leave out --no-intervals.")
    if explain and (chances or method.strip().lower() != "joint"):
        raise stats.TableError("--explain is for the joint method, and not for use with --chances.")
    ranking = stats.rank(
        file,
        method.strip().lower(),
        seed=seed,
        intervals=intervals,
        min_comparisons=min_comparisons,
        category=category,
        organization=organization,
        since=since,
        until=until,
        task=stats.TaskOptions(**flags_of(stats.TaskOptions, context)),
        options=options,
    )
    if plot:
        ranking.plot(plot)
    (_show_chances if chances else _show_explanations if explain else _show_board)(ranking, output)
    if output is not Format.JSON:
        note_reading(ranking.read_as, ranking.warnings)


def _show_board(ranking: "Ranking", output: Format) -> None:
    document = ranking.to_dict()
    rows = document["policies"]
    if output is Format.TABLE:
        rows = [_for_people(line) for line in rows]
    show(rows, output, document=document, title=str(ranking))


def _for_people(line: dict[str, Any]) -> dict[str, Any]:
    shown = {"rank": line["rank"] or "provisional", "policy": line["policy"]}
    shown["score"] = f"{line['score']:.1f}"
    if line["std"] is not None:
        shown["std"] = f"{line['std']:.1f}"
        shown["95% interval"] = f"{line['low']:.0f} to {line['high']:.0f}"
        shown["ranks"] = line["rank"] and f"{line['rank_low']} to {line['rank_high']}"
    return shown | {"comparisons": line["comparisons"]}


def _show_explanations(ranking: "Ranking", output: Format) -> None:
    rows = []
    for line in ranking.policies:
        if why := ranking.explanations.get(line.policy):
            labs = "; ".join(
                f"{each.lab or 'unnamed'} at {each.weight:.0%} ({each.reason})"
                for each in why.discounted
            )
            row = {"rank": line.rank, "policy": line.policy, "score": line.score}
            rows.append(row | asdict(why) | {"discounted": labs})
    if output is Format.TABLE:
        rows = [{k: f"{v:.1f}" if isinstance(v, float) else v for k, v in x.items()} for x in rows]
    explanations = {policy: asdict(why) for policy, why in ranking.explanations.items()}
    document = ranking.to_dict() | {"explanations": explanations}
    show(rows, output, document=document, title=str(ranking))


def _show_chances(ranking: "Ranking", output: Format) -> None:
    better, preferred = ranking.chances(), ranking.win_rates()

    def win_rate(a: str, b: str) -> float | None:
        """As on the site and in reports, a tie is half a win."""
        won, lost = preferred[a][b], preferred[b][a]
        return None if won is None or lost is None else (1 + won - lost) / 2

    rates = {a: {b: win_rate(a, b) for b in better} for a in better}
    rows = [
        {"policy": a, "opponent": b, "chance_better": chance, "win_rate": rates[a][b]}
        for a in better
        for b, chance in better[a].items()
        if a != b
    ]
    if output is Format.TABLE:
        rows = [
            row | {key: f"{row[key]:.0%}" for key in ("chance_better", "win_rate")}
            for row in rows
            if row["chance_better"] is not None
        ]
    show(rows, output, document=ranking.to_dict() | {"chances": better, "win_rates": rates})
