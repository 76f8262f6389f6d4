"""What a station offers to policies, and which files its sessions take."""

from collections.abc import Collection

from robot_arena.broker.http.errors import Refusal
from robot_arena.core.database.tables.sessions import Session
from robot_arena.wire import droid
from robot_arena.wire.api.people import Station
from robot_arena.wire.config import HISTORY, OVERLAP
from robot_arena.wire.platforms import TRAJECTORY, Platform


def offered(
    platform: Platform, station: Station, cameras: Collection[str] | None, *, history: bool
) -> frozenset[str]:
    """What a station has, in the terms of `PolicyConfig.needs`. No `cameras` means all."""
    if unknown := [name for name in cameras or () if name not in platform.cameras]:
        raise _unknown_camera(unknown[0], platform.cameras, "cameras")
    names = set(platform.cameras if cameras is None else cameras)
    if platform.official:
        names = droid.offered_images(names, **station.model_dump())
    return frozenset(names | {HISTORY, OVERLAP} if history else names)


def check_camera(session: Session, name: str | None) -> None:
    if name is not None and name not in _cameras(session):
        raise _unknown_camera(name, _cameras(session), "camera")


def check_file_kind(session: Session, kind: str) -> None:
    if kind not in (kinds := (*_cameras(session), TRAJECTORY)):
        raise Refusal(422, f"must be one of {', '.join(kinds)}", field="kind", code="invalid")


def _cameras(session: Session) -> Collection[str]:
    return droid.CAMERAS if session.cameras is None else session.cameras


def _unknown_camera(name: str, known: Collection[str], field: str) -> Refusal:
    message = f"the platform has {', '.join(known) or 'no camera'}, not {name}"
    return Refusal(422, message, field=field, code="invalid")
