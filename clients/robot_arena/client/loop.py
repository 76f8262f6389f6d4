"""An experiment that the lab's own Python loop plays. See docs/guides/own-loop.md."""

import contextlib
import os
import shutil
import sys
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsFloat

from pydantic import ValidationError

from robot_arena.client.opening import open_run
from robot_arena.evaluator import journal
from robot_arena.evaluator.console import Amendment, Console
from robot_arena.evaluator.episodes import Episodes
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.terminal import Terminal
from robot_arena.experiments.file import read_experiment
from robot_arena.experiments.manual import VIDEO
from robot_arena.experiments.series import NothingNew
from robot_arena.wire.api.experiments import ENDED
from robot_arena.wire.api.sessions import EpisodeResult, Side
from robot_arena.wire.problems import first_problem

if TYPE_CHECKING:
    from robot_arena.stats import CompareResult

_MOST_SKIPS = 10
_SKIPPED = "The loop recorded no result."

Video = str | os.PathLike[str] | None


class Rollout:
    """One rollout to run. `policy` is for your code: show the evaluator only `label`."""

    def __init__(self, episodes: Episodes, side: Side, console: Console) -> None:
        self._episodes, self._entry, self._console = episodes, episodes.entry, console
        record, self._attempt = (
            episodes.entry.record,
            episodes.entry.record.attempts.get(side.label),
        )
        self.policy, self.label, self.round = side.policy or "", side.label, record.round
        self.task, self.conditions = record.instruction, dict(record.conditions)
        self.seed, self.max_seconds = record.seed, record.max_seconds

    def __repr__(self) -> str:
        return f"<Rollout {self.label} of round {self.round}: {self.task}>"

    def record(self, score: SupportsFloat, *, video: Video = None, **measures: Any) -> None:
        """Saves the result. `score` is True, False, or the progress from 0 to 1.

        `measures` are such as `seconds`, `steps`, `failure`, `note` and `ended="crashed"`.
        """
        if score is None:
            raise ValueError("score: give one, or call ask() to score it at the console")
        self._save(float(score), video, measures)

    def ask(self, *, video: Video = None, **measures: Any) -> float:
        """Saves the rollout, has the evaluator score it, and returns that score, from 0 to 1."""
        self._save(None, video, measures)
        while (score := self._entry.record.rollouts[self.label].progress) is None:
            try:
                self._episodes.score(self.label)
            except Amendment as amendment:
                self._episodes.amend(amendment)
        return score

    def _save(self, score: float | None, video: Video, measures: dict[str, Any]) -> None:
        record = self._entry.record
        if record.running != self.label or record.attempts.get(self.label) != self._attempt:
            raise ValueError("this rollout is over: record each one once, before taking the next")
        try:
            result = EpisodeResult(progress=score, **measures)
        except ValidationError as error:
            raise ValueError(first_problem(error).replace("progress:", "score:")) from None
        rollout = journal.Rollout(progress=score, **result.measured())
        if video is not None:
            try:
                shutil.copyfile(video, self._entry.folder / self.label / f"{VIDEO}.mp4")
                rollout.camera = VIDEO
            except OSError as error:
                # The file's name may hold the policy's.
                self._console.tell(f"Warning: it is saved without its video: {error.strerror}.")
        self._entry.add_rollout(self.label, rollout)


class Rollouts:
    """An iterator of the rollouts to run. Leaving it early loses nothing that was recorded."""

    def __init__(self, **arguments: Any) -> None:
        # The generator must not refer to this object, or a `break` would not close it.
        self._results: list[dict[str, Any]] = []
        self._rollouts = _rollouts(self._results, **arguments)

    def __iter__(self) -> "Rollouts":
        return self

    def __next__(self) -> Rollout:
        return next(self._rollouts)

    def close(self) -> None:
        self._rollouts.close()

    @property
    def result(self) -> "CompareResult | None":
        """What `compare` returns, once the experiment has ended."""
        from robot_arena.stats import CompareResult

        return CompareResult.from_dict(self._results[0]) if self._results else None


def run_experiment(
    path: str | os.PathLike[str],
    *,
    name: str | None = None,
    organization: str | None = None,
    local: bool = False,
    web: bool = False,
    lan: bool = False,
    attended: bool | None = None,
) -> Rollouts:
    """The rollouts of a file with `station: manual` and a list of names, until it has its answer.

    It starts an arena if there is none, and goes on where it stopped. If `attended`, each rollout
    waits for the evaluator; the default is that it does at a terminal or a browser's console.
    """
    file = read_experiment(Path(path), name)
    if not file.design["manual"] or file.commands:
        raise EvaluationError(f"{path}: a loop needs `station: manual` and `policies: [NAME, ...]`")
    live = (web or lan or sys.stdin.isatty()) if attended is None else attended
    return Rollouts(file=file, web=web, lan=lan, local=local, organization=organization, live=live)


def _rollouts(
    results: list[dict[str, Any]], *, web: bool, lan: bool, **arguments: Any
) -> Generator[Rollout, None, None]:
    with contextlib.ExitStack() as stack:
        console: Console = Terminal(_tell)
        if web or lan:
            from robot_arena.evaluator.web.opening import web_console

            console = stack.enter_context(web_console(_tell, lambda: None, lan=lan, port=0))
        try:
            run, arena = stack.enter_context(open_run(console=console, loop=True, **arguments))
        except NothingNew as news:
            _tell(str(news))
            return
        skips = 0
        for episodes, side in stack.enter_context(contextlib.closing(run.turns())):
            episodes.play(side)
            yield Rollout(episodes, side, console)
            if skips := skips + 1 if episodes.entry.record.running else 0:
                episodes.entry.set_aside(side.label, _SKIPPED)
                if skips == _MOST_SKIPS:
                    raise EvaluationError("the loop must call record() or ask() for each rollout")
                console.tell(f"{_SKIPPED} It gets the same rollout again.")
        if run.experiment.state in ENDED and run.experiment.result:
            results.append(run.experiment.result)
            notes = "".join(f"\n- {note}" for note in run.experiment.result.get("notes", ()))
            page = run.experiment.page(arena.client.url)
            _tell(f"\n{run.experiment.summary}{notes}\nIts page: {page}")
            if arena.started:
                _tell("To see the page, run `arena up`.")


def _tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
