"""What every reader makes: sessions that are yet to be checked."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robot_arena.importing.tally import Unusable
from robot_arena.wire.official import FileKind


@dataclass
class Draft:
    where: str
    cells: dict[str, Any]
    """The fields of `ImportedSession` or `ImportedEpisode`, as the source has them."""
    episodes: list["Draft"] = field(default_factory=list)
    files: dict[FileKind, Path] = field(default_factory=dict)
    place: int | None = None
    """Its row's place in a table that gives it no UUID. `session_id` is then the table's own."""


@dataclass(kw_only=True)
class Source:
    format: str
    drafts: list[Draft]
    open_source: dict[str, bool] = field(default_factory=dict)
    """For the policies of which the source says so."""
    warnings: list[str] = field(default_factory=list)
    places_left: set[int] = field(default_factory=set)
    """The places of a table's rows that could not be taken."""


def inside(root: Path, path: Path) -> Path:
    """`path`, unless a link leads it out of `root`: data from elsewhere may point at anything."""
    try:
        found = path.resolve(strict=True)
    except (OSError, RuntimeError):
        raise Unusable("missing, or a broken link") from None
    if not any(map(found.is_relative_to, _own_folders(root))):
        raise Unusable("a link that leads out of the folder")
    if not (found.is_file() or found.is_dir()):
        raise Unusable("not an ordinary file")
    return found


def _own_folders(root: Path) -> list[Path]:
    """Hugging Face's cache makes each file of `snapshots/REVISION` a link into `blobs`."""
    root = root.resolve()
    return [root, *(each.parent / "blobs" for each in root.parents if each.name == "snapshots")]
