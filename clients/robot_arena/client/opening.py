"""Starting all that an experiment's file needs: its arena, its checkpoints and its station."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from robot_arena.evaluator.console import Console
from robot_arena.experiments.access import Access
from robot_arena.experiments.checkpoints import loading
from robot_arena.experiments.file import POLICY_LOG, ExperimentFile
from robot_arena.experiments.series import next_challenge, with_fingerprints
from robot_arena.local.choosing import ChosenArena, chosen_arena

if TYPE_CHECKING:
    from robot_arena.experiments.running import Run


@contextlib.contextmanager
def open_run(
    file: ExperimentFile,
    console: Console,
    *,
    local: bool = False,
    organization: str | None = None,
    **options: Any,
) -> Iterator[tuple["Run", ChosenArena]]:
    """`options` are those of `running.Options`. A series may raise NothingNew."""
    station = file.station
    if local:
        station.arena = station.code = ""
    choose = partial(chosen_arena, local, station.arena, station.code, note=console.tell)
    with contextlib.ExitStack() as stack:
        if series := file.series:
            file = with_fingerprints(file)
            client = stack.enter_context(choose(reading=True)).client
            file = next_challenge(file, Access.of(client, organization).series(series))
        # The arena starts, the checkpoints load and the station's code is imported, all at once.
        with ThreadPoolExecutor(1) as thread:
            starting = thread.submit(stack.enter_context, choose())
            loaded = stack.enter_context(loading(file.sources, log=station.folder / POLICY_LOG))
            from robot_arena.experiments.running import Options, Run

        arena = starting.result()
        access = Access.of(arena.client, organization, own_arena=arena.own is not None)
        yield Run(file, access, console, loaded, Options(**options)), arena
