"""For the commands that open the stores themselves, rather than call the API."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import FileSizeColumn, Progress, SpinnerColumn, TextColumn

from robot_arena.cli.output import CommandError, Format, show_one

if TYPE_CHECKING:
    from robot_arena.core.backup.archive import Manifest
    from robot_arena.core.runtime import Runtime
    from robot_arena.core.settings import Settings


def require_arena(settings: "Settings") -> None:
    """Opening SQLite would make an empty file, and hide that ARENA_HOME is wrong."""
    if not settings.database_url and not (settings.home / "arena.db").exists():
        raise CommandError(
            f"there is no arena in {settings.home}; set ARENA_HOME or ARENA_DATABASE_URL"
        )


@contextmanager
def opened(settings: "Settings") -> Iterator["Runtime"]:
    from sqlalchemy.exc import StatementError

    from robot_arena.core.objects.store import StoreUnavailable
    from robot_arena.core.runtime import Runtime

    runtime = Runtime.open(settings)
    try:
        yield runtime
    except StoreUnavailable as error:
        raise CommandError(str(error)) from None
    except StatementError as error:
        raise CommandError(f"the database failed: {str(error.orig).splitlines()[0]}") from None
    finally:
        runtime.database.engine.dispose()


@contextmanager
def counting_bytes(doing: str) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    with Progress(
        SpinnerColumn(),
        TextColumn(doing),
        FileSizeColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as progress:
        task = progress.add_task(doing, total=None)
        yield lambda size: progress.advance(task, size)


def show_manifest(manifest: "Manifest", output: Format) -> None:
    summary = {
        "taken_at": manifest.created_at.isoformat(timespec="seconds"),
        "schema": manifest.revision,
        "rows": sum(table.rows for table in manifest.tables.values()),
        "objects": manifest.objects,
        "object_bytes": manifest.object_bytes,
    }
    show_one(summary, output)
