"""The public data set: a folder for each session, with its metadata and media."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from robot_arena.importing import cells
from robot_arena.importing.drafts import Draft, Source, inside
from robot_arena.importing.tally import Tally, Unusable
from robot_arena.sheets import ReadOptions, TableError
from robot_arena.sheets.headers import quoted
from robot_arena.wire.official import FileKind
from robot_arena.wire.yaml_files import read_mapping

SESSIONS = "evaluation_sessions"
INDEX = "global_metadata.yaml"

_MEDIA = re.compile(r"video_(left|right|wrist)\.mp4$|npz_file\.npz$", re.IGNORECASE)
_SESSION = cells.SESSION | {
    "instruction": "language_instruction",
    "preference": "preference",
    "feedback": "longform_feedback",
}

Track = Callable[[Sequence[Path]], Iterable[Path]]


def read_data_set(root: Path, options: ReadOptions, tally: Tally, track: Track) -> Source:
    try:
        folders = _entries(inside(root, root / SESSIONS))
    except Unusable as why:
        raise TableError(f"{SESSIONS} is {why.reason}.") from None
    open_source = _open_source(root)
    drafts = []
    for folder in track([entry for entry in folders if not entry.is_file()]):
        try:
            drafts.append(_draft(root, folder, tally))
        except Unusable as why:
            tally.leave("sessions", f"{SESSIONS}/{folder.name}", why)
    cells.read_times_and_scores(drafts, "partial_success", options)
    return Source(format="public data set", drafts=drafts, open_source=open_source)


def _open_source(root: Path) -> dict[str, bool]:
    if not (root / INDEX).exists():
        return {}
    try:
        index = _read_yaml(root, root / INDEX).get("policy_index")
        policies = index.items() if isinstance(index, dict) else ()
        for name, facts in policies:
            if not isinstance(facts, dict | None):
                raise Unusable(f"{quoted(name)} needs keys, such as `open_source: true`")
        return {
            cells.word(name): said
            for name, facts in policies
            if (said := cells.flag(_fields(facts).get("open_source"))) is not None
        }
    except Unusable as why:
        raise TableError(f"{INDEX}: {why.reason}. {why.detail}".strip()) from None


def _draft(root: Path, folder: Path, tally: Tally) -> Draft:
    where = f"{SESSIONS}/{folder.name}"
    entries = _entries(inside(root, folder))
    if not any(entry.name == "metadata.yaml" for entry in entries):
        raise Unusable("no metadata.yaml")
    metadata = _read_yaml(root, folder / "metadata.yaml")
    policies = metadata.get("policies")
    episodes = {}
    for key, entry in policies.items() if isinstance(policies, dict) else ():
        label = cells.word(key).upper()
        own = cells.official(_fields(entry), cells.EPISODE) | {"label": label}
        episodes[label] = Draft(f"{where}, episode {label[:20]}", own)
    state = "completed" if cells.preference(metadata.get("preference")) else "abandoned"
    # Media folders are found by listing, so no name in the metadata ever becomes a path.
    for entry in entries:
        if not entry.is_file():
            episode = episodes.get(entry.name.partition("_")[0].upper())
            _find_media(root, entry, episode, f"{where}/{entry.name}", tally)
    session = cells.official(metadata, _SESSION) | {"session_id": folder.name, "state": state}
    session |= {f"policy_{x.lower()}": episodes[x].cells["policy"] for x in "AB" if x in episodes}
    return Draft(where, session, list(episodes.values()))


def _find_media(root: Path, folder: Path, episode: Draft | None, where: str, tally: Tally) -> None:
    try:
        paths = _entries(inside(root, folder))
    except Unusable as why:
        tally.leave("files", where, why)
        return
    # Names hold the time of the upload, so the latest of a kind comes first.
    for path in reversed(paths):
        try:
            if not (found := _MEDIA.search(path.name)):
                raise Unusable("not a video or a trajectory")
            if episode is None:
                raise Unusable("no episode has its folder's label")
            kind = FileKind((found[1] or "trajectory").lower())
            if kind in episode.files:
                raise Unusable("a later one is of the same kind")
            episode.files[kind] = inside(root, path)
        except Unusable as why:
            tally.leave("files", f"{where}/{path.name}", why)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise Unusable("not a readable folder", error.strerror or "") from None


def _read_yaml(root: Path, path: Path) -> dict[str, Any]:
    try:
        return _fields(read_mapping(inside(root, path), as_text=True))
    except (OSError, ValueError) as error:
        raise Unusable("unreadable YAML", getattr(error, "strerror", None) or str(error)) from None


def _fields(mapping: object) -> dict[str, Any]:
    items = mapping.items() if isinstance(mapping, dict) else ()
    return {re.sub(r"[ -]", "_", cells.word(key).casefold()): value for key, value in items}
