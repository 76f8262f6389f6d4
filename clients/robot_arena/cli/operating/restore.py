import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Annotated

import typer

from robot_arena.cli.operating.stores import counting_bytes, opened, show_manifest
from robot_arena.cli.output import Format, FormatOption, note
from robot_arena.local.home import sole_use


def restore(
    file: Annotated[Path, typer.Argument(help="From `arena backup`, or - for standard input.")],
    output: FormatOption = Format.TABLE,
) -> None:
    """Load a backup into an empty arena whose services are stopped."""
    from robot_arena.core.backup.restoring import restore as load
    from robot_arena.core.settings import load_settings
    from robot_arena.local.database import adopt_operator_token

    settings = load_settings()
    # With servers for every store, there may be no folder.
    stopped = sole_use(settings.home) if settings.home.exists() else nullcontext()
    with _source(file) as source, stopped, opened(settings) as runtime:
        with counting_bytes("Restoring") as copied:
            manifest = load(runtime, source, copied=copied)
        with runtime.database.write() as db:
            adopt_operator_token(db, settings, note)
    show_manifest(manifest, output)


@contextmanager
def _source(path: Path) -> Iterator[IO[bytes]]:
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        if file.seekable():
            yield file
            return
        # A ZIP file's index is at its end.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield copy
