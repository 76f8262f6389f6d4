"""The session routes. Any call here may be repeated, so a lost reply does no harm."""

import contextlib
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import httpx

from robot_arena.evaluator.console import Console
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.journal import Entry, Rollout
from robot_arena.evaluator.recording import episode_files
from robot_arena.wire.api.rounds import NextRound, Pause, Recovery, RoundRequest
from robot_arena.wire.api.sessions import (
    MAX_FORM_BYTES,
    Assignment,
    EpisodeResult,
    NewSession,
    Receipt,
    Rerun,
    UploadConfirmation,
    UploadRequest,
    UploadTarget,
)
from robot_arena.wire.client import ArenaClient, segment
from robot_arena.wire.errors import ArenaError
from robot_arena.wire.platforms import Platform

# From the arena itself, these mean that the same thing would be refused again.
_FOR_GOOD = (400, 409, 422)
# From a proxy in front of it too.
_TOO_LARGE = 413
_LONGEST_PAUSE = 30.0

_Result = TypeVar("_Result")


class Broker:
    def __init__(self, url: str, code: str, tell: Callable[[str], None]) -> None:
        self._client, self._tell = ArenaClient(url, code), tell
        self._client.http.event_hooks["response"].append(self._note_wait)
        # Apart from the arena's client, so that the store never sees the access code.
        self._store = httpx.Client(
            timeout=httpx.Timeout(60, connect=5),
            mounts={"all://127.0.0.1": None, "all://localhost": None},
        )
        self._retry_after: float | None = None
        # Until the arena says that files go through its API.
        self._has_store = True

    def close(self) -> None:
        self._client.http.close()
        self._store.close()

    def with_retries(self, call: Callable[[], _Result], console: Console) -> _Result:
        """Returns what `call` does, however long the arena is away."""
        pause, told = 0.5, None
        while True:
            self._retry_after = None
            try:
                result = call()
                break
            except ArenaError as error:
                if not error.passing:
                    raise
                pause = min(pause * 2, _LONGEST_PAUSE)
                seconds = self._retry_after or pause
                if error.status == 429:
                    console.paused(f"The arena asks you to wait {seconds:.0f} s: {error}.")
                elif str(error) != told:
                    console.paused(
                        f"Trying again until it works: {error}. Everything is saved, so you can "
                        "also leave with Ctrl-C, and the next start sends it."
                    )
                told = str(error)
            console.wait(seconds)
        if told:
            console.paused(None)
        return result

    def check_access(self) -> None:
        """Fail before the robot moves if the address or the code is wrong."""
        try:
            # A code opens only the session routes, and asking for no session changes nothing.
            self._client.get(f"/sessions/{uuid.UUID(int=0)}/receipt")
        except ArenaError as error:
            if error.status in (401, 403) and error.code:
                raise EvaluationError(f"the arena refused the access code ({error})") from None
            if error.passing:
                self._tell(f"Warning: {error}.")
            elif error.code != "not_found":
                raise EvaluationError(f"{error}; is that the arena's address?") from None

    def platform(self, name: str, own: Platform | None) -> Platform:
        """The arena's description, which a station runs on."""
        try:
            return Platform.model_validate(self._client.get(f"/station/platforms/{segment(name)}"))
        except ArenaError as error:
            if own is None or error.code not in ("unknown_platform", "no_limits"):
                raise
            raise EvaluationError(f"{error}; `arena station check` writes the file") from None

    def open_session(self, request: NewSession) -> Assignment:
        return Assignment.model_validate(self._client.post("/sessions", request))

    def next_round(self, experiment_id: str, request: RoundRequest) -> NextRound:
        path = f"/experiments/{segment(experiment_id)}/rounds"
        return NextRound.model_validate(self._client.post(path, request))

    def pause(self, experiment_id: str, station_id: str | None) -> None:
        path = f"/experiments/{segment(experiment_id)}/pause"
        self._client.post(path, Pause(station_id=station_id))

    def recover(self, entry: Entry, station_id: str | None) -> None:
        path = f"/experiments/{segment(entry.record.experiment or '')}/rounds/recover"
        self._client.post(path, Recovery(voucher=entry.record.voucher, station_id=station_id))

    def earlier_picture(self, entry: Entry, camera: str) -> bytes | None:
        """The start of the last rollout on this scene, as a JPEG, if the arena can give one."""
        try:
            path = f"{_path(entry)}/earlier-picture/{segment(camera)}"
            return self._client.send("GET", path).content
        except ArenaError:
            return None

    def receipt(self, entry: Entry) -> Receipt:
        return Receipt.model_validate(self._client.get(f"{_path(entry)}/receipt"))

    def receipt_if_reachable(self, entry: Entry) -> Receipt | None:
        try:
            return self.receipt(entry)
        except ArenaError as error:
            if error.passing:
                return None
            raise

    def send_episodes(self, entry: Entry) -> None:
        """Results before files: they are small, and keep the session from expiring."""
        record = entry.record
        with _saving_acknowledgements(entry):
            # The arena files a result under the label's present attempt, so the order matters.
            for cut in record.cuts:
                with _saving_acknowledgements(entry):
                    if cut.rollout:
                        self._send_result(entry, cut.label, cut.name, cut.rollout)
                        self._send_files(entry, cut.label, cut.name)
                path = f"{_path(entry)}/episodes/{cut.label}/reruns"
                rerun = Rerun(attempt=cut.attempt, reason=cut.reason)
                self._once(entry, f"{cut.name}/rerun", self._client.post, path, rerun)
            for label in (scored := record.scores):
                self._send_small_episode(entry, label)
                self._send_result(entry, label, label, record.rollouts[label])
            for label in scored:
                self._send_files(entry, label, label)

    def send_all(self, entry: Entry) -> Receipt:
        """The verdict goes last, since the arena takes no file after it."""
        self.send_episodes(entry)
        with _saving_acknowledgements(entry):
            if verdict := entry.record.verdict:
                reply = self._once(entry, "verdict", self._put, f"{_path(entry)}/verdict", verdict)
            else:
                reply = self._once(entry, "end", self._client.post, f"{_path(entry)}/abandonment")
        return Receipt.model_validate(reply) if reply else self.receipt(entry)

    def _send_small_episode(self, entry: Entry, label: str) -> None:
        """Sends a result with its files in one request, where that is possible."""
        record, files = entry.record, episode_files(entry.folder / label)
        names = [label, *(f"{label}/{kind}" for kind in files)]
        if self._has_store or not {*names}.isdisjoint(record.sent + record.refused):
            return
        if files and sum(file.stat().st_size for file in files.values()) < MAX_FORM_BYTES / 2:
            form = {"result": _result(record.rollouts[label]).model_dump_json()}
            contents = {kind: (kind, file.read_bytes()) for kind, file in files.items()}
            # Sent one by one, the parts show which is refused.
            with contextlib.suppress(ArenaError):
                path = f"{_path(entry)}/episodes/{label}"
                self._client.call("POST", path, data=form, files=contents)
                record.sent += names

    def _send_result(self, entry: Entry, label: str, name: str, rollout: Rollout) -> None:
        self._once(entry, name, self._put, f"{_path(entry)}/episodes/{label}", _result(rollout))

    def _send_files(self, entry: Entry, label: str, name: str) -> None:
        for kind, file in episode_files(entry.folder / name).items():
            path = f"{_path(entry)}/episodes/{label}/files/{kind}"
            self._once(entry, f"{name}/{kind}", self._upload, path, file)

    def _once(self, entry: Entry, name: str, send: Callable[..., object], *what: object) -> object:
        """Returns the arena's reply, if it was sent just now."""
        record = entry.record
        if name in record.sent or name in record.refused:
            return None
        try:
            reply = send(*what)
        except ArenaError as error:
            if not (error.status == _TOO_LARGE or (error.code and error.status in _FOR_GOOD)):
                raise
            self._tell(f"The arena refused {name} ({error}). It stays on this computer.")
            record.refused.append(name)
            return None
        record.sent.append(name)
        return reply

    def _put(self, path: str, body: object) -> object:
        # The reply is read, since a network's sign-in page also answers 200.
        return self._client.call("PUT", path, body)

    def _upload(self, path: str, file: Path) -> None:
        if self._has_store:
            asked = UploadRequest(size=max(file.stat().st_size, 1))
            target = UploadTarget.model_validate(self._client.post(f"{path}/target", asked))
            self._has_store = target.url is not None
            if target.url and target.upload_id and self._stored(target.url, file):
                done = UploadConfirmation(upload_id=target.upload_id)
                try:
                    self._client.post(f"{path}/confirmation", done)
                    return
                except ArenaError as error:
                    if error.status != 409:
                        raise
        # Also the way round a firewall that lets only the arena through.
        with file.open("rb") as content:
            self._client.call("PUT", path, content=content)

    def _stored(self, url: str, file: Path) -> bool:
        with contextlib.suppress(httpx.RequestError), file.open("rb") as content:
            return self._store.put(url, content=content).is_success
        return False

    def _note_wait(self, reply: httpx.Response) -> None:
        seconds = reply.headers.get("Retry-After", "")
        self._retry_after = float(seconds) if seconds.isdecimal() else None


@contextlib.contextmanager
def _saving_acknowledgements(entry: Entry) -> Iterator[None]:
    before = entry.record.sent + entry.record.refused
    try:
        yield
    finally:
        if entry.record.sent + entry.record.refused != before:
            entry.save()


def _result(rollout: Rollout) -> EpisodeResult:
    values = rollout.model_dump(include=set(EpisodeResult.model_fields))
    return EpisodeResult(**values, success=rollout.progress == 1)


def _path(entry: Entry) -> str:
    return f"/sessions/{segment(entry.record.assignment.session_id)}"
