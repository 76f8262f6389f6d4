import os

from robot_arena.cli.operating.stores import opened, require_arena
from robot_arena.cli.output import CommandError, Format, FormatOption, show
from robot_arena.errors import UserError


def doctor(output: FormatOption = Format.TABLE) -> None:
    """Check the settings, the stores, the schema, the ledger and the videos."""
    from robot_arena.core.checkup import Result, Status, check_names, check_stores
    from robot_arena.core.settings import load_settings

    results = [check_names(os.environ)]
    try:
        require_arena(settings := load_settings())
        with opened(settings) as runtime:
            results.extend(check_stores(runtime))
    except UserError as error:
        doubts = f". {results[0].detail}" if results[0].status is Status.WARNING else ""
        results[0] = Result("settings", Status.FAILED, f"{error}{doubts}")
    show([result._asdict() for result in results], output)
    if failed := [result.check for result in results if result.status is Status.FAILED]:
        raise CommandError(f"these checks failed: {', '.join(failed)}")
