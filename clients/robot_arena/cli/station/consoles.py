"""The console of a command that runs a robot."""

import contextlib
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from robot_arena.cli.output import CommandError, note

if TYPE_CHECKING:
    from robot_arena.evaluator.console import Console

WebOption = Annotated[
    bool, typer.Option("--web", help="Ask the questions in a browser, with live cameras.")
]
LanOption = Annotated[
    bool,
    typer.Option("--lan", help="As --web, but open to phones on this network. Prints a QR code."),
]
WebPortOption = Annotated[
    int | None,
    typer.Option(min=1, max=65535, help="As --web, on this port. Default: any that is free."),
]


@contextlib.contextmanager
def station_console(web: bool, lan: bool, port: int | None) -> Iterator["Console"]:
    """Also turns the ways in which the work ends early into plain messages."""
    from robot_arena.evaluator.errors import EvaluationError
    from robot_arena.evaluator.terminal import Terminal

    terminal = Terminal(note)
    # A closed terminal stops the robot just as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, terminal.interrupt)
    try:
        if web or lan or port:
            from robot_arena.evaluator.web.opening import web_console

            with web_console(note, terminal.heed_interrupt, lan=lan, port=port or 0) as console:
                yield console
        else:
            with contextlib.closing(terminal):
                yield terminal
    except EvaluationError as error:
        raise CommandError(str(error)) from None
    except EOFError:
        note("\nThe input has ended. The next start takes up anything that is unfinished.")
    except KeyboardInterrupt:
        note("\nStopped. What was finished is saved, and the next start takes it from there.")
        raise typer.Exit(130) from None
