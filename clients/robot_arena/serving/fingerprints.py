"""Fingerprints of files, remembered so that gigabytes of weights are read once."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

_WORTH_REMEMBERING = 32 * 2**20


def fingerprint(files: Sequence[Path], text: str) -> str:
    """SHA-256 over the files' contents and then `text`."""
    try:
        stats = [path.stat() for path in files]
        if sum(each.st_size for each in stats) < _WORTH_REMEMBERING:
            return _digest(files, text)
        # Any write changes a file's ctime, even one that puts its mtime back.
        identity = [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        name = hashlib.sha256(f"{identity}{text}".encode()).hexdigest()
        remembered = cache / "robot-arena" / "fingerprints" / name
        with contextlib.suppress(OSError):
            if (known := remembered.read_text()).endswith("\n"):
                return known.strip()
        found = _digest(files, text)
    except OSError as error:
        raise ValueError(f"{error.filename}: {error.strerror}") from None
    with contextlib.suppress(OSError):
        remembered.parent.mkdir(parents=True, exist_ok=True)
        remembered.write_text(f"{found}\n")
    return found


def _digest(files: Sequence[Path], text: str) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    digest.update(text.encode())
    return f"sha256:{digest.hexdigest()}"
