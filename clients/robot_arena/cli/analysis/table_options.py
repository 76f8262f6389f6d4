"""The flags of every command that reads a table. Each fills the `ReadOptions` field of its name."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import typer

from robot_arena.cli.flags import Command, with_flags
from robot_arena.cli.output import CommandError, note
from robot_arena.sheets import ReadOptions
from robot_arena.sheets.tables import reading_of

# The type, the default, what stands for the value, and the help.
_FLAGS: dict[str, tuple[Any, Any, str, str]] = {
    "column": (list[str] | None, None, "FIELD=HEADER", "Which column holds a field; repeatable."),
    "progress_scale": (float | None, None, "N", "What a finished task scores, if not 1: 100, 5."),
    "preference_codes": (str | None, None, "A,B,TIE", "The values that mean A, B and a tie."),
    "date_order": (str | None, None, "dmy|mdy", "How to read a date such as 01/02/2025."),
    "sheet": (str | None, None, "NAME", "The sheet of a workbook."),
    "encoding": (str, "utf-8", "NAME", "The encoding of a text file."),
    "success": (str | None, None, "CODES", "Your codes for success: S,P=0.5."),
    "empty": (str | None, None, "skip|fail", "What an empty score or a crash counts as."),
    "policy": (list[str] | None, None, "NAME", "Only this policy; repeatable."),
    "where": (list[str] | None, None, "COLUMN=VALUE", "Only the rows that match; repeatable."),
    "rollouts": (int | None, None, "N", "How many rollouts each success rate is of."),
}
_ANY_TABLE = ("column", "progress_scale", "preference_codes", "sheet", "encoding")


def reads_tables(*names: str) -> Callable[[Command], Command]:
    """Give a command these flags, or those for comparisons, as its parameter `options`."""
    names = names or (*_ANY_TABLE, "date_order")

    def decorate(command: Command) -> Command:
        def run(**arguments: Any) -> None:
            flags = {name: value for name in names if (value := arguments.pop(name)) is not None}
            flags["column"] = _columns(flags.get("column") or [])
            command(**arguments, options=ReadOptions(**flags))

        return with_flags(command, run, map(_parameter, names))

    return decorate


reads_rollouts = reads_tables(*_ANY_TABLE, "success", "empty", "policy", "where", "rollouts")


def note_reading(read_as: Mapping[str, Any] | None, warnings: Iterable[str]) -> None:
    if read_as:
        note(reading_of(read_as))
    for warning in warnings:
        note(f"warning: {warning}")


def flags_of(options: Any, context: typer.Context) -> dict[str, Any]:
    """The values of the flags that are named after a dataclass's fields."""
    return {name: context.params[name] for name in options.__dataclass_fields__}


def _parameter(name: str) -> inspect.Parameter:
    kind, default, metavar, description = _FLAGS[name]
    flag = f"--{name.replace('_', '-')}"
    option = typer.Option(
        flag, metavar=metavar, help=description, rich_help_panel="Reading the table"
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


def _columns(flags: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for flag in flags:
        field, equals, header = (part.strip() for part in flag.partition("="))
        if not equals:
            raise CommandError(f"--column {flag!r} must look like FIELD=HEADER")
        if columns.setdefault(field.lower(), header) != header:
            raise CommandError(f"--column names two headers for {field}")
    return columns
