from contextlib import suppress
from typing import Annotated

import typer

from robot_arena.cli.output import note


def up(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8400.")] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="A separate arena of simulated policies and labs.")
    ] = False,
) -> None:
    """Run every service until Ctrl-C."""
    from robot_arena.local.arena import running
    from robot_arena.local.supervisor import interrupt_on_stop_signals, supervise

    interrupt_on_stop_signals()
    with suppress(KeyboardInterrupt), running(note, port=port, demo=demo) as arena:
        home = arena.settings.home
        print(f"The {'simulated ' * demo}arena is at {arena.url}")
        print(f"Its data, logs and operator token are in {home}. Ctrl-C stops it.", flush=True)
        supervise(arena.children, note, until=lambda: False)
