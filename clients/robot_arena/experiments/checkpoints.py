"""The policies that an experiment serves itself: finding them, and serving them while it runs."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from natsort import natsorted

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.serving import lerobot_files
from robot_arena.serving.function import FunctionSource
from robot_arena.serving.gr00t import Gr00tSource
from robot_arena.serving.lerobot import LeRobotSource
from robot_arena.serving.loading import Loading
from robot_arena.serving.server import Served
from robot_arena.serving.source import Source

__all__ = ["SOURCES", "Loading", "Served", "Source", "find_sources", "loading"]

# By the key that tells each from the others in an experiment's file.
SOURCES: dict[str, type[Source]] = {
    "lerobot": LeRobotSource,
    "function": FunctionSource,
    "gr00t": Gr00tSource,
}


def find_sources(
    name: str,
    source: Source,
    folder: Path,
    python: str | Path | None = None,
    tell: Callable[[str], object] = lambda message: None,
) -> dict[str, Source]:
    """The resolved sources that one line of a file stands for, by their names.

    A pattern, or a training run's folder, gives one for each checkpoint in the order of their
    steps. The match takes the place of a `*` in `name`, or follows it. Those that are still being
    written are left out, so there may be none; `tell` hears of each. A ValueError says what is
    wrong.
    """
    pattern = _pattern(source.lerobot, folder) if isinstance(source, LeRobotSource) else None
    if pattern is None:
        if "*" in name:
            raise ValueError("a name with * needs a pattern, or a training run's folder")
        return {name: source.resolved(folder, python)}
    found = {}
    for match, path in _checkpoints(pattern, tell):
        own = name.replace("*", match) if "*" in name else f"{name}-{match}"
        found[own] = source.model_copy(update={"lerobot": str(path)}).resolved(folder, python)
    return found


def _pattern(given: str, folder: Path) -> str | None:
    """An absolute pattern in which only `*` is special. None for a single checkpoint."""
    path = (folder / Path(given).expanduser()).absolute()
    if "*" in given:
        return str(path)
    steps = lerobot_files.run_checkpoints(path)
    return str(steps / "*") if steps else None


def _checkpoints(pattern: str, tell: Callable[[str], object]) -> list[tuple[str, Path]]:
    """What each whole checkpoint's path has in place of the stars, and its folder."""
    parts = re.split(r"\*+", pattern)
    paths = [Path(each) for each in glob.glob("*".join(map(glob.escape, parts)))]  # noqa: PTH207
    if not (folders := natsorted(path for path in paths if path.is_dir())):
        raise ValueError(f"no folder matches {pattern}")
    found: dict[Path, str] = {}
    # A run's `last` is a link to one of its steps, whose own name is kept.
    for path in sorted(folders, key=lambda path: path.resolve() != path):
        stars = re.fullmatch("([^/]*)".join(map(re.escape, parts)), str(path))
        try:
            lerobot_files.require_whole(model := lerobot_files.model_folder(path.resolve()))
        except ValueError as error:
            tell(f"Left out: {error}.")
        else:
            found.setdefault(model, "-".join(stars.groups()) if stars else path.name)
    in_order = sorted(found, key=lambda model: lerobot_files.training_step(model) or 0)
    return [(found[model], model) for model in in_order]


@contextlib.contextmanager
def loading(sources: Mapping[str, Source], log: Path | None = None) -> Iterator[Loading]:
    """Loads resolved sources in the background. Equal weights are loaded once.

    What they print goes to `log` and never to the evaluator, whom it would tell their names.
    """
    if log:
        log.parent.mkdir(parents=True, exist_ok=True)
    file = log or Path(os.devnull)

    def report(problem: str) -> None:
        with file.open("a") as opened:
            print(problem, file=opened)

    def refusal(name: str, error: Exception) -> Exception:
        return EvaluationError(f"policies: {name}: {error}")

    with Loading(sources, report, str(file.absolute()), refusal) as loaded:
        yield loaded
