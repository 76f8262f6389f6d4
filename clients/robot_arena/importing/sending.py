"""Sending checked sessions and their files. The arena says what it has, so a rerun resumes."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from rich.progress import Progress

from robot_arena.importing.drafts import Draft
from robot_arena.importing.tally import Tally, Unusable
from robot_arena.wire.api import imports
from robot_arena.wire.api.imports import ImportBatch, ImportResult, Outcome, SheetRow, policy_key
from robot_arena.wire.client import ArenaClient
from robot_arena.wire.errors import ArenaError

# Seconds before each further try. Together they outlast the rate limit's minute.
PAUSES = (1, 2, 4, 8, 16, 32)
PRESENT = "already in the arena"
CONFLICT = "conflict: the arena has it with other values"

_BATCHES = "/imports/sessions"
_LEFT = {
    Outcome.DIFFERENT: CONFLICT,
    Outcome.OTHER_PLATFORM: "one of its policies is on another platform",
    Outcome.SAME_POLICY: "its two names are one policy in the arena",
}
_COUNTED_AS = {
    Outcome.CORRECTED: ("taken", "corrected"),
    Outcome.EXTENDED: ("taken", f"{PRESENT}, and now more complete"),
    Outcome.PRESENT: ("present", PRESENT),
}


class Sender:
    def __init__(self, client: ArenaClient, tally: Tally, correct: str | None) -> None:
        """Asks at once whether the arena takes imports. `correct` is a reason to correct."""
        self._client, self._tally, self._correct = client, tally, correct
        self._max_file_bytes = client.post(_BATCHES, ImportBatch(sessions=[]))["max_file_bytes"]
        self._files: list[tuple[Path, int, str]] = []  # each with its size and its route
        self.comparisons = 0

    def check_policy_limit(self, drafts: Sequence[Draft]) -> None:
        """The arena refuses if a board could not hold all of these policies."""
        names: defaultdict[str, set[str]] = defaultdict(set)
        for session in (each.session for each in drafts):
            names[session.platform] |= {session.policy_a, session.policy_b}
        for platform, every in names.items():
            self._post([], planned={platform: list(every)[: imports.MAX_PLANNED_POLICIES]})

    def leave_conflicts(self, drafts: Sequence[Draft]) -> int:
        """Tally the sessions that differ from the arena's, and count them. Changes nothing."""
        results = (pair for part in _batches(drafts) for pair in self._post(part, dry_run=True))
        changed = [pair for pair in results if pair[1].outcome is Outcome.DIFFERENT]
        for draft, result in changed:
            self._count(draft, result)
        return len(changed)

    def send_sessions(
        self, drafts: Sequence[Draft], open_source: Mapping[str, bool | None], progress: Progress
    ) -> None:
        is_open = {policy_key(name): said for name, said in open_source.items()}
        bar = progress.add_task("Sessions", total=len(drafts))
        for part in _batches(drafts):
            names = sorted({name for each in part for name in each.session.policies})
            opened = [name for name in names if is_open.get(policy_key(name))]
            closed = [name for name in names if is_open.get(policy_key(name)) is False]
            for draft, result in self._post(part, open_source=opened, closed_source=closed):
                self._count(draft, result)
            progress.advance(bar, len(part))

    def remove(self, rows: Sequence[SheetRow]) -> None:
        """Void the sessions of rows that their sheet has no longer."""
        for part in _batches(rows):
            self._post([], removed=[{"sheet": row.sheet, "number": row.number} for row in part])
        self._tally.add("sessions", "taken", "voided: no longer in the sheet", len(rows))

    def send_files(self, progress: Progress) -> None:
        total = sum(size for _, size, _ in self._files)
        bar = progress.add_task("Media", total=total, visible=bool(total))
        for path, size, route in self._files:
            with self._tally.leaving("files", str(path)):
                added = _with_retries(partial(self._put, path, route))["added"]
                self._tally.add("files", *(("taken", "stored") if added else ("present", PRESENT)))
            progress.advance(bar, size)

    def _post(self, drafts: Sequence[Draft], **fields: Any) -> list[tuple[Draft, ImportResult]]:
        sessions = [each.session for each in drafts]
        batch = ImportBatch(sessions=sessions, correct=self._correct, **fields)
        reply = imports.ImportReply(**_with_retries(partial(self._client.post, _BATCHES, batch)))
        return list(zip(drafts, reply.results, strict=True))

    def _count(self, draft: Draft, result: ImportResult) -> None:
        tally, new, is_counted = self._tally, result.new_episodes, result.status == "counted"
        if result.outcome in _LEFT:
            detail = "; ".join(result.differences)
            detail += f" (session {result.session_id})" if detail else ""
            draft.leave(Unusable(_LEFT[result.outcome], detail), tally)
            return
        self.comparisons += is_counted
        added = "taken", "counted" if is_counted else f"uncounted: {result.status}"
        tally.add("sessions", *_COUNTED_AS.get(result.outcome, added))
        for label in new:
            tally.add("episodes", "taken", "beyond A and B" if label > "B" else "A and B")
        tally.add("episodes", "present", PRESENT, len(draft.episodes) - len(new))
        for (label, kind), path in draft.files.items():
            with tally.leaving("files", str(path)):
                if label not in result.files:
                    raise Unusable("its session was run in this arena")
                if kind in result.files[label]:
                    tally.add("files", "present", PRESENT)
                else:
                    route = f"{_BATCHES}/{result.session_id}/episodes/{label}/files/{kind}"
                    self._files.append((path, self._size(path), route))

    def _size(self, path: Path) -> int:
        with _opened(path) as file:
            size, start = os.fstat(file.fileno()).st_size, file.read(40)
        if size > self._max_file_bytes:
            raise Unusable(f"over the arena's limit of {self._max_file_bytes:,} bytes")
        # Stored, these would keep the real file out once it has been downloaded.
        if not size or start.startswith(b"version https://git-lfs."):
            raise Unusable("only a Git LFS pointer; run `git lfs pull`" if size else "empty")
        return size

    def _put(self, path: Path, route: str) -> Any:
        with _opened(path) as file:
            headers = {"Content-Type": "application/octet-stream"}
            return self._client.call("PUT", route, content=file, headers=headers)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        # The path was resolved when it was checked, so a link here has been put in since.
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
            yield file
    except OSError as error:
        raise Unusable("unreadable file", error.strerror or "") from None


def _batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[at : at + imports.MAX_BATCH] for at in range(0, len(items), imports.MAX_BATCH))


def _with_retries(request: Callable[[], Any]) -> Any:
    for pause in PAUSES:
        try:
            return request()
        except ArenaError as error:
            if not error.passing:
                raise
        time.sleep(pause)
    return request()
