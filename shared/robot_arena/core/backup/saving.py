"""Backing up an arena while it runs."""

import json
from collections.abc import Callable
from typing import IO
from zipfile import ZipFile

from sqlalchemy import Table, select

from robot_arena.core.backup.archive import (
    FORMAT,
    MANIFEST,
    OBJECTS,
    BackupError,
    Manifest,
    TableSummary,
    new_member,
    table_member,
)
from robot_arena.core.backup.layout import tables_at, to_json
from robot_arena.core.clock import now
from robot_arena.core.database.schema import stored_revision
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.runtime import Runtime


def save(
    runtime: Runtime,
    file: IO[bytes],
    *,
    objects: bool = True,
    copied: Callable[[int], None] = lambda size: None,
) -> Manifest:
    """The tables at one moment, then the objects. `file` may be a pipe.

    An object is stored before its row and never deleted, so every row finds its object.
    """
    with ZipFile(file, "w") as archive:
        with runtime.database.read(steady=True) as db:
            if (revision := stored_revision(db)) is None:
                raise BackupError("the database holds no arena")
            manifest = Manifest(
                format=FORMAT,
                revision=revision,
                created_at=now(),
                tables={each.name: _save_table(db, each, archive) for each in tables_at(revision)},
                objects=0,
                object_bytes=0,
            )
        for key, _ in runtime.objects.listing() if objects else ():
            with new_member(archive, OBJECTS + key) as member:
                size = sum(map(member.write, runtime.objects.read(key)))
            manifest.objects += 1
            manifest.object_bytes += size
            copied(size)
        # The manifest comes last, so that what a failed backup leaves has none.
        with new_member(archive, MANIFEST) as member:
            member.write(manifest.model_dump_json(indent=2).encode())
    return manifest


def _save_table(db: Transaction, table: Table, archive: ZipFile) -> TableSummary:
    columns, count = list(table.columns), 0
    rows = db.execute(select(table).order_by(*table.primary_key).execution_options(yield_per=200))
    with new_member(archive, table_member(table.name)) as member:
        for row in rows:
            line = json.dumps(list(map(to_json, columns, row)), separators=(",", ":"))
            member.write(f"{line}\n".encode())
            count += 1
    return TableSummary(columns=[column.name for column in columns], rows=count)
