"""Sessions on disk. Whatever the person or the robot did is here before the arena hears of it."""

import contextlib
import fcntl
import os
import secrets
import shutil
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from robot_arena.evaluator.console import Played, SessionView
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.wire.api.designs import Latency
from robot_arena.wire.api.measures import Measures
from robot_arena.wire.api.sessions import Assignment, Preference, Verdict

_RECORD = "session.json"
_LONGEST_REASON = 500
_SHOWN = {
    "instruction", "round", "conditions", "stages", "failures", "max_seconds", "player", "resets",
    "unattended", "running", "preference",
}  # fmt: skip

PlayerKind = Literal["robot", "command", "loop", "hand"]


class Rollout(Measures):
    """A finished rollout. Its files are complete."""

    camera: str | None = None
    progress: float | None = None
    # Why it is to be run again.
    cut_reason: str | None = None
    # The policy failed, and 0 is its result.
    failed: bool = False


class Cut(BaseModel):
    """An attempt that was set aside. Without a rollout, it left nothing to send."""

    label: str
    attempt: int
    reason: str
    rollout: Rollout | None

    @property
    def name(self) -> str:
        """Of its folder, and in `Record.sent`."""
        return f"{self.label}-{self.attempt}"


class Record(BaseModel):
    instruction: str
    assignment: Assignment
    # For a robot that sets its own scene.
    seed: int = Field(default_factory=lambda: secrets.randbits(31))
    unattended: bool = False
    # For a round: its experiment's id, its number, and the stages of its task.
    experiment: str | None = None
    round: int | None = None
    stages: list[str] = []
    conditions: dict[str, str] = {}
    failures: list[str] = []
    max_seconds: float | None = None
    latency: dict[str, Latency] = {}
    # Brings the round back into an arena that has lost it.
    voucher: str = ""
    # Which of the station's jobs plays it.
    job: int = 1
    player: PlayerKind = "robot"
    # Whether the robot goes to its starting pose once a rollout is scored.
    resets: bool = False
    rollouts: dict[str, Rollout] = {}
    # The label whose rollout is under way. After a crash, it shows that there was one.
    running: str | None = None
    cuts: list[Cut] = []
    # Each label's present attempt, if it is not the first.
    attempts: dict[str, int] = {}
    preference: Preference | None = None
    reason: str | None = None
    verdict: Verdict | None = None
    abandoned: bool = False
    # What the arena has acknowledged, such as `A` and `A/left`, and what it refused for good.
    sent: list[str] = []
    refused: list[str] = []

    @property
    def all_run(self) -> bool:
        standing = [rollout for rollout in self.rollouts.values() if not rollout.cut_reason]
        return len(standing) == len(self.assignment.sides)

    @property
    def amendable(self) -> list[str]:
        """The labels that can be scored or run again, the latest last."""
        return [label for label, r in self.rollouts.items() if not (r.failed or r.cut_reason)]

    @property
    def has_unsent_cuts(self) -> bool:
        return any(f"{cut.name}/rerun" not in (*self.sent, *self.refused) for cut in self.cuts)

    @property
    def scores(self) -> dict[str, float]:
        """From 0 to 100, for each label that has one."""
        progress = {label: rollout.progress for label, rollout in self.rollouts.items()}
        return {label: 100 * share for label, share in progress.items() if share is not None}

    @property
    def ended(self) -> bool:
        return self.abandoned or self.verdict is not None


@dataclass(frozen=True)
class Entry:
    folder: Path
    record: Record

    @property
    def scene(self) -> Path:
        return self.folder / "start.jpg"

    def view(self) -> SessionView:
        record = self.record

        def played(label: str, rollout: Rollout) -> Played:
            videos = sorted((self.folder / label).glob("*.mp4"))
            videos.sort(key=lambda video: video.stem != rollout.camera)
            return Played(
                score=record.scores.get(label),
                amendable=label in record.amendable,
                cut=bool(rollout.cut_reason),
                failure=rollout.failure,
                note=rollout.note,
                seconds=rollout.seconds,
                videos={video.stem: video for video in videos},
            )

        return SessionView(
            id=record.assignment.session_id,
            played={label: played(label, each) for label, each in record.rollouts.items()},
            **record.model_dump(include=_SHOWN),
        )

    def save(self) -> None:
        write_whole(self.folder / _RECORD, self.record.model_dump_json(indent=2).encode())

    def start_rollout(self, label: str) -> Path:
        """Notes that it is under way, and returns the folder for its files."""
        self._empty_folder(label)
        self.record.running = label
        self.save()
        return self.folder / label

    def drop_rollout(self, label: str) -> None:
        """The rollout that was started came to nothing."""
        self._empty_folder(label)
        self.record.running = None
        self.save()

    def add_rollout(self, label: str, rollout: Rollout) -> None:
        for path in (*(self.folder / label).iterdir(), self.folder / label):
            _sync(path)
        self.record.rollouts[label], self.record.running = rollout, None
        self.save()

    def set_aside(self, label: str, reason: str) -> None:
        """Keeps the label's attempt, with its files, so that the next can be run."""
        record, attempt = self.record, self.record.attempts.get(label, 1)
        rollout = record.rollouts.get(label)
        cut = Cut(label=label, attempt=attempt, reason=as_reason(reason), rollout=rollout)
        if (self.folder / label).exists():
            # Copied, since until the record is saved a new start looks in the old place.
            kept = shutil.copytree(self.folder / label, self.folder / cut.name, dirs_exist_ok=True)
            for path in (*kept.iterdir(), kept):
                _sync(path)
        for names in (record.sent, record.refused):
            own = [name for name in names if name.partition("/")[0] == label]
            names[:] = [cut.name + name[len(label) :] if name in own else name for name in names]
        record.rollouts.pop(label, None)
        record.cuts.append(cut)
        record.attempts[label], record.running = attempt + 1, None
        record.preference = record.reason = None
        self.save()
        shutil.rmtree(self.folder / label, ignore_errors=True)

    def forfeit(self, label: str) -> None:
        """The label's policy failed. What it did until then is kept."""
        if label not in self.record.rollouts:
            self._empty_folder(label)
            self.record.rollouts[label] = Rollout(steps=0)
        if self.record.running == label:
            self.record.running = None
        self.update(label, progress=0, failed=True, cut_reason=None, ended="crashed")

    def update(self, label: str, **values: object) -> None:
        """Changes a rollout's score or measures. A result that was already sent is sent again."""
        self.record.rollouts[label] = self.record.rollouts[label].model_copy(update=values)
        self.record.sent = [name for name in self.record.sent if name != label]
        self.save()

    def end(self, verdict: Verdict | None) -> None:
        """Without a verdict, the session is given up."""
        self.record.verdict, self.record.abandoned = verdict, verdict is None
        self.save()

    def _empty_folder(self, label: str) -> None:
        shutil.rmtree(self.folder / label, ignore_errors=True)
        (self.folder / label).mkdir()


class Journal:
    def __init__(self, folder: Path, keep_sent: bool) -> None:
        self._pending, self._sent = folder / "pending", folder / "sent"
        self._keep_sent, self._copied = keep_sent, folder / "copied"
        for each in (self._pending, self._sent):
            each.mkdir(mode=0o700, exist_ok=True)

    def begin(self, record: Record) -> Entry:
        folder = self._pending / str(uuid.UUID(record.assignment.session_id))
        # A round comes back under the same id, also after a crash just here.
        folder.mkdir(exist_ok=True)
        entry = Entry(folder, record)
        entry.save()
        _sync(self._pending)
        return entry

    def pending(self, tell: Callable[[str], None]) -> Iterator[Entry]:
        """Oldest first."""
        return _entries(self._pending, tell, newest_first=False)

    def sent(self) -> Iterator[Entry]:
        """Newest first."""
        return _entries(self._sent, lambda message: None, newest_first=True)

    def send_again(self, entry: Entry) -> None:
        """Makes a session pending, with nothing of it acknowledged."""
        again = Entry(entry.folder.rename(self._pending / entry.folder.name), entry.record)
        again.record.sent, again.record.refused = [], []
        again.save()

    def disown_open_rounds(self, tell: Callable[[str], None]) -> None:
        """Moves away the rounds that another station's robot began."""
        for entry in list(self.pending(tell)):
            if entry.record.experiment and not entry.record.ended:
                self._copied.mkdir(mode=0o700, exist_ok=True)
                entry.folder.rename(self._copied / f"{entry.folder.name}-{secrets.token_hex(4)}")

    def put_away(self, entry: Entry) -> None:
        # Moved first, so that a half-deleted session is never taken for a pending one.
        place = self._sent / entry.folder.name
        if place.exists():
            # A round that was cut short by its experiment's end, and went on when that reopened.
            place = place.with_name(f"{place.name}-{secrets.token_hex(4)}")
        folder = entry.folder.rename(place)
        if not (self._keep_sent or entry.record.refused):
            shutil.rmtree(folder)


def _entries(folder: Path, tell: Callable[[str], None], *, newest_first: bool) -> Iterator[Entry]:
    saved_at = {}
    # Another job may put its session away meanwhile.
    for session in folder.iterdir():
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            saved_at[session] = (session / _RECORD).stat().st_mtime
    for session in sorted(saved_at, key=saved_at.__getitem__, reverse=newest_first):
        try:
            yield Entry(session, Record.model_validate_json((session / _RECORD).read_bytes()))
        except ValidationError:
            tell(f"{session / _RECORD} is damaged, so that session is left as it is.")
        except FileNotFoundError:
            continue


@contextlib.contextmanager
def open_journal(folder: Path, keep_sent: bool) -> Iterator[Journal]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EvaluationError(
                f"another `arena evaluate` or experiment is using {folder}"
            ) from None
        yield Journal(folder, keep_sent)


def as_reason(text: str) -> str:
    """The text as the arena takes it for a rerun's reason."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return printable.strip()[:_LONGEST_REASON] or "No reason was given."


def write_whole(path: Path, content: bytes) -> None:
    """After a crash or a power cut the file is the old one or the new. Only its owner reads it."""
    draft = path.with_name(f"{path.name}.part")
    draft.touch(mode=0o600)
    draft.write_bytes(content)
    _sync(draft)
    draft.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
