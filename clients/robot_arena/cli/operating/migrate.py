from robot_arena.cli.output import note


def migrate() -> None:
    """Create or upgrade the database. ARENA_OPERATOR_TOKEN, if set, becomes the operator's."""
    from robot_arena.core.database.schema import latest_revision
    from robot_arena.core.settings import load_settings
    from robot_arena.local import database

    database.migrate(load_settings(), note)
    note(f"The database is at schema {latest_revision()}.")
