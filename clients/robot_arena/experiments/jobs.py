"""More copies of a simulator, which play the same experiment's rounds side by side.

Each is a process, `python -m robot_arena.experiments.jobs`. It reads what to do from one line of
standard input, and stops when that closes. All share the station's journal and checkpoints.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import BaseModel

from robot_arena.errors import UserError
from robot_arena.evaluator.broker import Broker
from robot_arena.evaluator.config import Config
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.journal import Journal
from robot_arena.evaluator.rig import Rig
from robot_arena.evaluator.robot_player import RobotPlayer
from robot_arena.evaluator.station import Station
from robot_arena.evaluator.terminal import Terminal
from robot_arena.experiments.rounds import Rounds
from robot_arena.wire.api.designs import NewExperiment
from robot_arena.wire.api.rounds import RoundRequest

# With fewer rounds for each, most would begin before any result could steer them.
_ROUNDS_A_JOB = 8


class _Job(BaseModel):
    station: dict[str, object]
    beside: Path
    experiment_id: str
    request: RoundRequest


def job_count(asked: int | None, rig: Rig | None, experiment: NewExperiment) -> int:
    """By default, as many as there are cores. A real robot, or a person, plays one at a time."""
    if not (rig and rig.unattended and not rig.real_time):
        if asked and asked > 1:
            raise EvaluationError(
                "--jobs is for a simulator that sets its scenes and scores itself"
            )
        return 1
    # Jobs would slow each other's inference, and the policies would be charged for it.
    if asked or any(entry.latency == "measured" for entry in experiment.policies):
        return asked or 1
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(cores, experiment.budget // len(experiment.policies) // _ROUNDS_A_JOB))


@contextlib.contextmanager
def other_jobs(
    config: Config, experiment_id: str, request: RoundRequest
) -> Iterator[Callable[[], None]]:
    """Runs every job but the first. Yields a function that raises if one of them has failed."""
    station = config.model_dump(exclude_defaults=True)
    # A job's result is its one line of output. What its robot prints goes to standard error.
    command = [sys.executable, "-P", "-m", __name__]
    processes: list[subprocess.Popen[str]] = []

    def check() -> None:
        for process in processes:
            if process.poll():
                assert process.stdout
                why = process.stdout.read().strip() or "its process was ended"
                raise EvaluationError(f"a job stopped: {why}. Run this again to go on")

    with contextlib.ExitStack() as stack:
        for number in range(2, request.jobs + 1):
            own = request.model_copy(update={"job": number})
            job = _Job(
                station=station, beside=config.beside, experiment_id=experiment_id, request=own
            )
            pipes = subprocess.PIPE
            process = subprocess.Popen(
                command, stdin=pipes, stdout=pipes, text=True, start_new_session=True
            )
            processes.append(stack.enter_context(process))
            print(job.model_dump_json(), file=process.stdin, flush=True)
        yield check


def _play(job: _Job) -> None:
    config = Config.model_validate(job.station | {"beside": job.beside})
    # The first job tells how far the experiment has come.
    console = Terminal(lambda message: None)
    signal.signal(signal.SIGINT, console.interrupt)

    def stop_with_the_station() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=stop_with_the_station, daemon=True).start()
    with (
        contextlib.closing(Broker(config.arena, config.code, console.tell)) as broker,
        RobotPlayer(config, console, broker.platform) as robot,
    ):
        station = Station(console, Journal(config.folder, config.keep_sent), broker)
        Rounds(station, robot, job.experiment_id, job.request).play()


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as result, contextlib.suppress(KeyboardInterrupt):
        os.dup2(2, 1)
        try:
            _play(_Job.model_validate_json(sys.stdin.readline()))
        except UserError as error:
            result.write(str(error))
            sys.exit(1)
