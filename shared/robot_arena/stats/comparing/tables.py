"""A result as tables for people: plain rows, Markdown, LaTeX and HTML."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from robot_arena.sheets.tables import reading_of
from robot_arena.stats.comparing.result import Result
from robot_arena.stats.comparing.summary import duration, level, measure, percent, signed, span

MAX_ROWS = 50
_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or it is read as an option of the line break before it
    "*": "{*}",
}


@dataclass(frozen=True)
class TextTable:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1
    """How many of the first columns hold names. The rest hold figures."""


def tables_of(result: Result) -> list[TextTable]:
    """Every table that has rows."""
    tables = [*_comparisons(result), _how_they_ran(result), *_breakdowns(result)]
    return [table for table in tables if table.rows]


def _comparisons(result: Result) -> Iterable[TextTable]:
    interval, decided = f"{level(result)} interval", {True: "yes", False: "no"}
    rows: list[Sequence[str]] = [
        (p.policy, f"{p.rollouts:,}", percent(p.mean), _range(p.low, p.high), p.letters)
        for p in result.policies
    ]
    header: Sequence[str] = ("policy", "rollouts", measure(result), interval, "letters")
    yield TextTable("By policy. Those that share a letter have not been told apart.", header, rows)
    header, rows = ("ahead", "behind", "difference", interval, "decided"), []
    for p in result.pairs:
        gap = "" if p.difference is None else signed(p.difference)
        rows.append((p.better, p.worse, gap, span(p.low, p.high), decided[p.decided]))
    yield TextTable("By pair, in points, on what both ran.", header, rows, names=2)
    header, rows = ("faster", "slower", "scenes", "ahead on", "ratio of times", "decided"), []
    for s in result.speed:
        figures = f"{s.scenes:,}", percent(s.share), f"{s.ratio:.2f}"
        rows.append((s.faster, s.slower, *figures, decided[s.decided]))
    yield TextTable("By speed, on the scenes that both completed.", header, rows, names=2)


def _how_they_ran(result: Result) -> TextTable:
    known: list[tuple[str, str, Callable[[Any], str]]] = [
        ("training_step", "training step", "{:,}".format),
        ("time", "mean time to complete", lambda time: duration(time, result.time_unit)),
        ("rate", "median rate", "{:.1f} Hz".format),
        ("inference_median", "median inference", lambda time: f"{1000 * time:,.0f} ms"),
        ("inference_max", "longest inference", lambda time: f"{1000 * time:,.0f} ms"),
        ("waited", "time spent waiting", percent),
        ("limited", "steps changed by limits", percent),
    ]
    if any(line.crashes for line in result.policies):
        known.append(("crashes", "crashes", "{:,}".format))
    columns = {
        title: ["" if value is None else shown(value) for value in values]
        for name, title, shown in known
        if set(values := [getattr(line, name) for line in result.policies]) - {None}
    }
    names = [line.policy for line in result.policies]
    rows = list(zip(names, *columns.values(), strict=True)) if columns else []
    return TextTable("How each ran.", ("policy", *columns), rows)


def _breakdowns(result: Result) -> Iterable[TextTable]:
    def cell(line: Any) -> str:
        return f"{percent(line.mean)} of {line.rollouts:,} ({_range(line.low, line.high)})"

    holds = f"{measure(result)}, rollouts and {level(result)} interval."
    cells = {(line.task, line.policy): cell(line) for line in result.tasks}
    cells |= {(task, p.policy): "not run" for task in result.tasks_not_run for p in result.policies}
    yield _across_policies(result, "task", f"By task: {holds}", cells)
    for condition in dict.fromkeys(line.condition for line in result.conditions):
        own = [line for line in result.conditions if line.condition == condition]
        cells = {(c.value, c.policy): cell(c) + (" *" if c.worse_than else "") for c in own}
        marked = any(line.worse_than for line in own)
        key = " A corrected test finds those with * worse than another policy." if marked else ""
        yield _across_policies(result, condition, f"By {condition}: {holds}{key}", cells)
    cells = {
        (f.reason, f.policy): f"{f.count:,} of {f.rollouts:,} ({_range(f.low, f.high)})"
        for f in result.failures
    }
    caption = f"By failure: rollouts, and the {level(result)} interval of their share."
    yield _across_policies(result, "failure", caption, cells)


def _across_policies(
    result: Result, title: str, caption: str, cells: Mapping[tuple[str, str], str]
) -> TextTable:
    names = [line.policy for line in result.policies]
    rows = list(dict.fromkeys(row for row, _ in cells))
    if len(rows) > MAX_ROWS:
        caption += f" The first {MAX_ROWS} of {len(rows):,} are shown."
    shown = [(row, *(cells.get((row, name), "") for name in names)) for row in rows[:MAX_ROWS]]
    return TextTable(caption, (title, *names), shown)


def _footnotes(result: Result) -> list[str]:
    """What goes with the tables: how the sheet was read, and the warnings."""
    notes = [f"Warning: {warning}" for warning in result.warnings]
    return [reading_of(result.read_as), *notes] if result.read_as else notes


def _range(low: float, high: float) -> str:
    return f"{percent(low)} to {percent(high)}"


def markdown(result: Result) -> str:
    def text(value: str) -> str:
        return re.sub(r"[\\`*_<>\[\]|$&~#]", r"\\\g<0>", " ".join(value.split()))

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    parts = [text(result.summary), text(" ".join(result.notes))]
    for table in tables_of(result):
        rows = (table.header, ["---"] * len(table.header), *table.rows)
        parts += [text(table.caption), "\n".join(map(line, rows))]
    return "\n\n".join([*parts, *map(text, _footnotes(result))]) + "\n"


def latex(result: Result) -> str:
    """Needs the `booktabs` package."""

    def text(value: str) -> str:
        escaped = " ".join(value.split()).translate(str.maketrans(_LATEX))
        return re.sub(r"(?<!\S)-(?=\d)", "$-$", escaped)

    def line(cells: Iterable[str]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    parts = ["% Needs \\usepackage{booktabs}.\n" + text(" ".join((result.summary, *result.notes)))]
    for table in tables_of(result):
        names = table.names
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{text(table.caption)}}}",
            rf"\begin{{tabular}}{{{'l' * names}{'r' * (len(table.header) - names)}}}",
            r"\toprule",
            line(table.header),
            r"\midrule",
            *map(line, table.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        parts.append("\n".join(lines))
    return "\n\n".join([*parts, *(f"% {text(note)}" for note in _footnotes(result))]) + "\n"


def html(result: Result) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    texts = (result.summary, *result.notes, *_footnotes(result))
    parts = [f"<p>{escape(text)}</p>" for text in texts]
    for table in tables_of(result):
        body = "".join(line("td", row) for row in table.rows)
        parts.append(
            f"<p>{escape(table.caption)}</p><table><thead>{line('th', table.header)}</thead>"
            f"<tbody>{body}</tbody></table>"
        )
    return "\n".join(parts)
