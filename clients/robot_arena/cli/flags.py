"""Flags that several commands share."""

import inspect
from collections.abc import Callable, Iterable
from functools import update_wrapper
from typing import Any

Command = Callable[..., None]


def with_flags(
    command: Callable[..., object], run: Command, flags: Iterable[inspect.Parameter]
) -> Command:
    """`run`, which Typer then takes for `command` with these flags in place of its `options`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    parameters = [*own, *flags]
    wrapper: Any = update_wrapper(run, command)
    wrapper.__signature__ = inspect.Signature(parameters)
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
