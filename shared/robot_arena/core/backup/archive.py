"""The backup file: a ZIP of `manifest.json`, `tables/NAME.jsonl` and `objects/KEY`.

ZIP gives each member a checksum, and its index comes last, so a cut file cannot pass as whole.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from pydantic import BaseModel, ValidationError

from robot_arena.core.clock import now
from robot_arena.core.objects.store import CHUNK, is_key
from robot_arena.errors import UserError

FORMAT = 1
MAX_ROW_BYTES = 2**28

MANIFEST, OBJECTS = "manifest.json", "objects/"
_MAX_MANIFEST_BYTES = 2**20


class BackupError(UserError):
    pass


class TableSummary(BaseModel):
    columns: list[str]
    rows: int


class _AnyManifest(BaseModel):
    """What every format keeps."""

    format: int


class Manifest(_AnyManifest):
    revision: str
    created_at: datetime
    tables: dict[str, TableSummary]
    objects: int
    object_bytes: int


def table_member(name: str) -> str:
    return f"tables/{name}.jsonl"


def new_member(archive: ZipFile, name: str) -> IO[bytes]:
    """A member to write. Objects are mostly videos, which do not compress."""
    info = ZipInfo(name, now().timetuple()[:6])
    info.compress_type = ZIP_STORED if name.startswith(OBJECTS) else ZIP_DEFLATED
    return archive.open(info, "w", force_zip64=True)


class ArchiveReader:
    """Opening it checks its index. `verify` checks the rest."""

    def __init__(self, file: IO[bytes]) -> None:
        try:
            self._zip = ZipFile(file)
        except (BadZipFile, NotImplementedError, OSError, ValueError):
            raise BackupError("this is not a backup, or it is cut short") from None
        self.manifest = self._read_manifest()
        # Archivers add a member for each folder when they pack one again.
        files = [member for member in self._zip.infolist() if not member.filename.endswith("/")]
        self.objects = {
            member.filename.removeprefix(OBJECTS): member
            for member in files
            if member.filename.startswith(OBJECTS)
        }
        self._check_members([member.filename for member in files])

    def verify(self) -> None:
        for name, table in self.manifest.tables.items():
            if sum(1 for _ in self.rows(name)) != table.rows:
                raise _damaged(f"the table {name} lacks rows")
        for key in self.objects:
            with _reading(key), self.open_object(key) as member:
                while member.read(CHUNK):
                    pass

    def rows(self, table: str) -> Iterator[list[Any]]:
        width = len(self.manifest.tables[table].columns)
        with _reading(name := table_member(table)), self._zip.open(name) as member:
            while line := member.readline(MAX_ROW_BYTES):
                if not isinstance(row := json.loads(line), list) or len(row) != width:
                    raise _damaged(f"{name} has a row of the wrong shape")
                yield row

    def open_object(self, key: str) -> IO[bytes]:
        return self._zip.open(self.objects[key])

    def _read_manifest(self) -> Manifest:
        if MANIFEST not in self._zip.namelist():
            raise BackupError("this is not a backup, or it was never finished: it has no manifest")
        with _reading(MANIFEST), self._zip.open(MANIFEST) as member:
            text = member.read(_MAX_MANIFEST_BYTES)
        try:
            if (found := _AnyManifest.model_validate_json(text).format) != FORMAT:
                raise BackupError(f"the backup is in format {found}, from a later robot-arena")
            return Manifest.model_validate_json(text)
        except ValidationError:
            raise _damaged("its manifest cannot be read") from None

    def _check_members(self, names: list[str]) -> None:
        expected = {MANIFEST, *map(table_member, self.manifest.tables)}
        for name in names:
            if not is_key(name):
                raise BackupError(f"the backup has a member with an unsafe name: {name!r}")
            if name not in expected and not name.startswith(OBJECTS):
                raise _damaged(f"{name!r} does not belong in it")
        if len(set(names)) != len(names):
            raise _damaged("two members have one name")
        if missing := expected.difference(names):
            raise _damaged(f"{min(missing)} is missing")
        size = sum(member.file_size for member in self.objects.values())
        if (len(self.objects), size) != (self.manifest.objects, self.manifest.object_bytes):
            raise _damaged("its objects are not those that its manifest counts")


def _damaged(cause: str) -> BackupError:
    return BackupError(f"the backup is damaged: {cause}")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, zlib.error, EOFError, OSError, ValueError, OverflowError, RuntimeError):
        raise _damaged(f"{name} cannot be read") from None
