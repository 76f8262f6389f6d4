"""A lab's own function as a source."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from robot_arena.serving.fingerprints import fingerprint
from robot_arena.serving.processes import Processes
from robot_arena.serving.source import Policy, Source, ask_once, python_of
from robot_arena.wire.config import Playback, Resolution
from robot_arena.wire.platforms import Platform

_HOSTED = "function:Function"


class FunctionSource(Source):
    KEY = "function"
    # MODULE:NAME or FILE.py:NAME. It takes a request, and returns rows of actions.
    function: str
    python: str | None = None
    # Where it is imported from, and runs.
    folder: str = "."
    # Files and folders, such as its weights, that its fingerprint covers beside its module.
    files: list[str] = []  # noqa: RUF012
    # As in a handshake, except that images keep the camera's size by default.
    cameras: list[str] | None = None
    image_resolution: Resolution | None = None
    history: int = 1

    def resolved(self, folder: Path, python: str | Path | None = None) -> Self:
        python = python_of(self.python, folder, python)
        module, _, name = self.function.rpartition(":")
        home = (folder / Path(self.folder).expanduser()).resolve()
        if module.endswith(".py"):
            file = home / Path(module).expanduser()
            home, module = file.parent.resolve(), file.stem
        if not re.fullmatch(r"[\w.-]+:[\w.]+", function := f"{module}:{name}"):
            raise ValueError(f"function: give MODULE:NAME, not {self.function}")
        if not home.is_dir():
            raise ValueError(f"there is no folder {home}")
        own = ask_once(python, (_HOSTED, function, str(home)), "file")
        paths = [(folder / Path(each).expanduser()).resolve() for each in (own, *self.files)]
        if missing := [path for path in paths if not path.exists()]:
            raise ValueError(f"files: there is no {missing[0]}")
        files = list(dict.fromkeys(map(str, paths)))
        found = {"function": function, "python": python, "folder": str(home), "files": files}
        return self.model_copy(update=found)

    def fingerprint(self) -> str:
        files = [file for each in self.files for file in _files_in(Path(each))]
        return fingerprint(files, self.function.partition(":")[2])

    def policy(self, processes: Processes) -> Policy:
        return _Function(self, processes)


class _Function(Policy):
    def __init__(self, source: FunctionSource, processes: Processes) -> None:
        self._source = source
        self._process = processes.get(source.python, _HOSTED, source.function, source.folder)

    def load(self) -> None:
        self._process.call("load")

    def fit(self, platform: Platform | None) -> dict[str, Any]:
        source = self._source
        return source.model_dump(include={"cameras", "image_resolution", "history"}) | {
            "action_space": source.space_on(platform),
            "native_images": source.image_resolution is None,
            "needs_session_id": True,
            "takes_seed": True,
        }

    def infer(self, episode: str, request: Mapping[str, Any], playback: Playback) -> NDArray[Any]:
        return np.asarray(self._process.call("infer", episode, request))

    def end_episode(self, episode: str) -> None:
        self._process.call("end_episode", episode)


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(each for each in path.rglob("*") if each.is_file() and each.suffix != ".pyc")
