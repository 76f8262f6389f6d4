import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Annotated

import typer

from robot_arena.cli.operating.stores import counting_bytes, opened, require_arena, show_manifest
from robot_arena.cli.output import CommandError, Format, FormatOption


def backup(
    file: Annotated[Path, typer.Argument(help="A new ZIP file, or - for standard output.")],
    database_only: Annotated[
        bool, typer.Option("--database-only", help="Leave out videos and trajectories.")
    ] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Save the database and the videos to one file. The arena can keep running."""
    from robot_arena.core.backup.saving import save
    from robot_arena.core.settings import load_settings

    require_arena(settings := load_settings())
    if (piped := str(file) == "-") and sys.stdout.isatty():
        raise CommandError("a backup is not text; send it to a file or a pipe")
    with (
        opened(settings) as runtime,
        nullcontext(sys.stdout.buffer) if piped else _whole_or_absent(file) as target,
        counting_bytes("Saving") as copied,
    ):
        manifest = save(runtime, target, objects=not database_only, copied=copied)
    if not piped:
        show_manifest(manifest, output)


@contextmanager
def _whole_or_absent(path: Path) -> Iterator[IO[bytes]]:
    if path.is_dir():
        raise CommandError(f"{path} is a folder; name a file, such as {path / 'arena.zip'}")
    if path.exists():
        raise CommandError(f"{path} exists, and a backup replaces no file")
    if not path.parent.is_dir():
        raise CommandError(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".part-") as scratch:
        # It holds e-mail addresses and the policies' tokens.
        (part := Path(scratch, "backup")).touch(mode=0o600)
        with part.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
