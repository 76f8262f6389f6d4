from flask import request
from sqlalchemy import select

from robot_arena.broker.http.access import Access, caller
from robot_arena.broker.http.context import runtime
from robot_arena.broker.http.routing import Reading, Writing, api_blueprint, paged, route
from robot_arena.broker.imports.files import import_file
from robot_arena.broker.imports.sessions import import_sessions
from robot_arena.core.database.tables.imports import ImportedRow
from robot_arena.wire.api.base import Page, PageQuery
from robot_arena.wire.api.imports import (
    MAX_BATCH_BYTES,
    ImportBatch,
    ImportedFile,
    ImportReply,
    SheetRow,
)
from robot_arena.wire.official import FileKind

blueprint = api_blueprint("Imports")

_FILE = f"/imports/sessions/<session_id>/episodes/<label>/files/<any({','.join(FileKind)}):kind>"


@route(blueprint, "POST", "/imports/sessions", Access.OPERATOR, max_bytes=MAX_BATCH_BYTES)
def import_batch(db: Writing, body: ImportBatch) -> ImportReply:
    """Add sessions that were run elsewhere. Sending one again changes nothing."""
    results = import_sessions(db, runtime().settings, caller(), body)
    return ImportReply(results=results, max_file_bytes=runtime().settings.max_upload_bytes)


@route(blueprint, "GET", "/imports/rows", Access.OPERATOR)
def list_imported_rows(db: Reading, query: PageQuery) -> Page[SheetRow]:
    """The imported rows that had no UUID, by which a table is recognised when it comes again."""
    columns = (ImportedRow.sheet, ImportedRow.number, ImportedRow.place, ImportedRow.cells)

    def present(sheet: str, number: int, place: int, cells: dict[str, str]) -> SheetRow:
        return SheetRow(sheet=sheet, number=number, place=place, cells=cells)

    return paged(db, select(*columns).order_by(ImportedRow.id), query, present)


@route(blueprint, "PUT", _FILE, Access.OPERATOR)
def import_episode_file(session_id: str, label: str, kind: str) -> ImportedFile:
    """Add a video or trajectory to an imported episode. The body is the file itself."""
    # Werkzeug refuses a body that reaches its limit, and the file may be exactly this large.
    request.max_content_length = runtime().settings.max_upload_bytes + 1
    size = request.content_length
    return ImportedFile(
        added=import_file(runtime(), session_id, label, FileKind(kind), request.stream, size)
    )
