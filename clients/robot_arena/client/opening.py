"""Starting all that an experiment's file needs: its arena, its checkpoints and its station."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from robot_arena.core.settings import load_settings
from robot_arena.evaluator.console import Console
from robot_arena.evaluator.journal import write_whole
from robot_arena.experiments.access import Access
from robot_arena.experiments.checkpoints import loading
from robot_arena.experiments.file import POLICY_LOG, ExperimentFile
from robot_arena.experiments.identity import digest
from robot_arena.experiments.series import next_challenge, with_fingerprints
from robot_arena.local.choosing import ChosenArena, chosen_arena
from robot_arena.local.home import find_connection
from robot_arena.wire.api.series import Series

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
    for note in file.notes:
        console.tell(note)
    if local:
        station.arena = station.code = ""
    choose = partial(chosen_arena, local, station.arena, station.code, note=console.tell)
    with contextlib.ExitStack() as stack:
        if series := file.series:
            file, remembered = with_fingerprints(file), _RememberedSeries(file, organization, local)
            if known := remembered.read():
                next_challenge(file, known)
            # After the arena has stopped, so that nothing in its database is later.
            stack.callback(remembered.write)
            client = stack.enter_context(choose(reading=known is None)).client
            remembered.series = Access.of(client, organization).series(series)
            file = next_challenge(file, remembered.series)
            remembered.series = None
        # The arena starts, the checkpoints load and the station's code is imported, all at once.
        with ThreadPoolExecutor(1) as thread:
            starting = thread.submit(stack.enter_context, choose())
            loaded = stack.enter_context(loading(file.sources, log=station.folder / POLICY_LOG))
            from robot_arena.experiments.running import Options, Run

            if not starting.done():
                importlib.import_module("robot_arena.stats.comparing.planning")
        arena = starting.result()
        access = Access.of(arena.client, organization, own_arena=arena.own is not None)
        yield Run(file, access, console, loaded, Options(**options)), arena
        if series:
            remembered.series = access.series(series)


class _RememberedSeries:
    """A series as this machine's arena last gave it. It holds until that arena's database changes.

    With it, a run that has nothing new to test need not open the database.
    """

    def __init__(self, file: ExperimentFile, organization: str | None, local: bool) -> None:
        self.series: Series | None = None
        self._home = load_settings().home
        self._path = self._home / f"series-{digest(file.series, organization)}.json"
        configured = file.station.arena or {"ARENA_URL", "ARENA_TOKEN"} & os.environ.keys()
        self._applies = local or not configured

    def read(self) -> Series | None:
        with contextlib.suppress(OSError, ValueError):
            changed = max(path.stat().st_mtime_ns for path in self._home.glob("arena.db*"))
            if self._applies and changed < self._path.stat().st_mtime_ns:
                return Series.model_validate_json(self._path.read_bytes())
        return None

    def write(self) -> None:
        if self.series and self._applies and find_connection(self._home) is None:
            write_whole(self._path, self.series.model_dump_json().encode())
