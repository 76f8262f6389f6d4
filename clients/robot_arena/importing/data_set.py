"""The public data set: a folder for each session, with its metadata and media."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from robot_arena.importing import official
from robot_arena.importing.drafts import Draft, Source
from robot_arena.importing.official import inside, prose, word
from robot_arena.importing.tally import Tally, Unusable
from robot_arena.sheets import ReadOptions, TableError
from robot_arena.sheets.cells import is_missing, name_key
from robot_arena.sheets.headers import quoted
from robot_arena.sheets.numbers import yes_or_no
from robot_arena.wire.official import FileKind
from robot_arena.wire.yaml_files import read_mapping

SESSIONS, INDEX = "evaluation_sessions", "global_metadata.yaml"
_MEDIA = re.compile(r"video_(left|right|wrist)\.mp4$|npz_file\.npz$", re.IGNORECASE)

Track = Callable[[Sequence[Path]], Iterable[Path]]


def read_data_set(root: Path, options: ReadOptions, tally: Tally, track: Track) -> Source:
    source = Source("public data set", [])
    try:
        folders = _entries(root, root / SESSIONS)
        index = _read_yaml(root, root / INDEX) if (root / INDEX).exists() else {}
    except Unusable as why:
        raise TableError(f"{SESSIONS} or {INDEX} cannot be read: {why}") from None
    for name, facts in _items(index.get("policy_index")):
        if not isinstance(facts, dict | None):
            raise TableError(f"{INDEX}: {quoted(name)} needs keys, such as `open_source: true`.")
        source.open_source[word(name)] = yes_or_no(_fields(facts).get("open_source"))
    for folder in track([entry for entry in folders if not entry.is_file()]):
        with tally.leaving("sessions", where := f"{SESSIONS}/{folder.name}"):
            source.drafts.append(_draft(root, folder, where, tally))
    official.read_together(source.drafts, "partial_success", options)
    return source


def _draft(root: Path, folder: Path, where: str, tally: Tally) -> Draft:
    if folder / "metadata.yaml" not in (entries := _entries(root, folder)):
        raise Unusable("no metadata.yaml")
    metadata, episodes = _read_yaml(root, folder / "metadata.yaml"), {}
    for key, entry in _items(metadata.get("policies")):
        label = word(key).upper()
        place = f"{where}, episode {label[:20]}"
        episodes[label] = official.episode_draft(place, label, _fields(entry))
    verdict = name_key(word(metadata.get("preference"))).upper()
    if not is_missing(verdict) and verdict not in ("A", "B", "TIE"):
        raise Unusable("the preference is not A, B or TIE", quoted(verdict))
    cells = official.session_cells(metadata) | {
        "session_id": folder.name,
        "instruction": prose(metadata.get("language_instruction")),
        "feedback": prose(metadata.get("longform_feedback")),
        "state": "abandoned" if is_missing(verdict) else "completed",
        "preference": None if is_missing(verdict) else verdict,
    }
    for side in "AB":
        cells[f"policy_{side.lower()}"] = episodes[side].cells["policy"] if side in episodes else ""
    draft = Draft(where, cells, list(episodes.values()))
    # Media folders are found by listing, so no name in the metadata ever becomes a path.
    for media in (entry for entry in entries if not entry.is_file()):
        label = media.name.partition("_")[0].upper()
        with tally.leaving("files", f"{where}/{media.name}"):
            # Names hold the time of the upload, so the latest of a kind comes first.
            for path in reversed(_entries(root, media)):
                with tally.leaving("files", f"{where}/{media.name}/{path.name}"):
                    if not (found := _MEDIA.search(path.name)):
                        raise Unusable("not a video or a trajectory")
                    if label not in episodes:
                        raise Unusable("no episode has its folder's label")
                    if (label, kind := FileKind((found[1] or "trajectory").lower())) in draft.files:
                        raise Unusable("a later one is of the same kind")
                    draft.files[label, kind] = inside(root, path)
    return draft


def _entries(root: Path, folder: Path) -> list[Path]:
    try:
        return sorted(folder / p.name for p in inside(root, folder).iterdir() if p.name[0] != ".")
    except OSError as error:
        raise Unusable("not a readable folder", error.strerror or "") from None


def _read_yaml(root: Path, path: Path) -> dict[str, Any]:
    try:
        return _fields(read_mapping(inside(root, path), as_text=True))
    except (OSError, ValueError) as error:
        raise Unusable("unreadable YAML", getattr(error, "strerror", None) or str(error)) from None


def _items(mapping: object) -> Iterable[tuple[Any, Any]]:
    return mapping.items() if isinstance(mapping, dict) else ()


def _fields(mapping: object) -> dict[str, Any]:
    return {re.sub(r"[ -]", "_", word(key).casefold()): value for key, value in _items(mapping)}
