"""From an experiment's file to its result, going on from wherever it was left."""

import contextlib
import re
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from robot_arena.evaluator.console import Console
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.episodes import Player
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.rig import Rig
from robot_arena.evaluator.robot_player import LoadDriver, RobotPlayer
from robot_arena.evaluator.station import Station, open_station
from robot_arena.experiments.access import Access
from robot_arena.experiments.checkpoints import Loading, Served
from robot_arena.experiments.file import POLICY_LOG, ExperimentFile
from robot_arena.experiments.identity import station_id
from robot_arena.experiments.jobs import job_count, other_jobs
from robot_arena.experiments.manual import CommandPlayer, LoopPlayer, ManualPlayer
from robot_arena.experiments.provenance import software, station_settings
from robot_arena.experiments.reach import TRY_LOCAL, check_sources, check_within_reach
from robot_arena.experiments.recovery import recover_rounds
from robot_arena.experiments.rounds import Rounds, Turn, poll_seconds
from robot_arena.foreign.child import find_python
from robot_arena.wire.api.designs import NewExperiment
from robot_arena.wire.api.experiments import ENDED, Experiment
from robot_arena.wire.api.rounds import RoundRequest
from robot_arena.wire.client import segment
from robot_arena.wire.config import too_short
from robot_arena.wire.errors import ArenaError
from robot_arena.wire.platforms import Platform

_SLOW_SECONDS = 30


@dataclass(frozen=True)
class Options:
    # None: as many as there are cores, if the robot is a simulator.
    jobs: int | None = 1
    # Whether somebody answers as things happen, and not a script.
    live: bool = True
    # Whether policies that are only names are run by the lab's Python loop, and not by hand.
    loop: bool = False
    load_driver: LoadDriver = Driver.load


class Run:
    """One station's work on an experiment. `experiment` is set once `turns` has run out."""

    experiment: Experiment
    _station: Station

    def __init__(
        self,
        file: ExperimentFile,
        access: Access,
        console: Console,
        loaded: Loading,
        options: Options,
    ) -> None:
        check_within_reach(file, access)
        self._file, self._access, self._console = file, access, console
        self._loaded, self._options = loaded, options
        self._station_id = station_id(file.station.folder, console.tell)
        own = {
            "arena": access.client.url,
            "code": access.station_code(file.station, self._station_id),
        }
        self._config = file.station.model_copy(update=own)
        self._served: Mapping[str, Served] = {}

    def play(self) -> Experiment:
        """Returns the experiment once it has ended, or the evaluator has left it paused."""
        with contextlib.closing(self.turns()) as turns:
            for episodes, side in turns:
                episodes.play(side)
        return self.experiment

    def turns(self) -> Generator[Turn, None, None]:
        """Yields each rollout that is to be played here. Closing it lets go of the robot."""
        config, console = self._config, self._console
        with open_station(config, console) as station, self._open_player() as player:
            self._station = station
            if earlier := self._access.find(self._file.design["name"]):
                recover_rounds(station, earlier.experiment_id, self._station_id)
            station.deliver_rounds()
            robot = player if isinstance(player, RobotPlayer) else None
            if begun := earlier and (earlier.rollouts or earlier.round_open):
                # A checkpoint that a training run has written since is not part of it.
                policies = self._file.policies.items()
                kept = {n: p for n, p in policies if n in earlier.policies or not p.matched}
                self._file = replace(self._file, policies=kept)
            request = self._request(robot, earlier.platform if earlier and begun else None)
            self.experiment = station.retrying(lambda: self._register(request))
            if self.experiment.state not in ENDED:
                page = self.experiment.page(self._access.client.url)
                console.tell(f"{'Going on with' if begun else 'Starting'} {page}")
                if not begun:
                    self._check_servers()
                    if robot:
                        self._warn_of_pauses(robot.rig)
                    console.tell(_plan(request))
                yield from self._rounds(player, robot, request)
                if robot:
                    robot.park()
            self._await(lambda found: found.current, "the ranking worker")

    def _open_player(self) -> contextlib.AbstractContextManager[Player]:
        file, console, options = self._file, self._console, self._options
        if not file.design["manual"]:
            return RobotPlayer(self._config, console, self._find_platform, options.load_driver)
        if file.commands:
            logs = self._config.folder / "commands"
            return contextlib.nullcontext(
                CommandPlayer(console, file.commands, file.path.parent, logs)
            )
        kind = LoopPlayer if options.loop else ManualPlayer
        return contextlib.nullcontext(kind(console, live=options.live))

    def _find_platform(self, name: str, described: Platform | None) -> Platform:
        if described:
            self._access.add_platform(described, self._console.tell)
        return self._station.broker.platform(name, described)

    def _request(self, robot: RobotPlayer | None, began_on: str | None) -> NewExperiment:
        """The file's request, with its checkpoints served."""
        request = self._file.request
        request.organization = self._access.organization
        if robot is None:
            request.blind = bool(self._file.commands) or self._options.loop
            return request
        if not began_on and robot.rig.real_time and any(e.latency for e in request.policies):
            raise EvaluationError(
                "latency: only a simulator charges it, and this robot is real-time"
            )
        if self._file.sources:
            self._console.tell("Loading the policies.")
        if not (began_on or robot.unattended):
            # A wrong source is refused before an arm moves. A simulator starts meanwhile.
            check_sources(self._file, self._access)
            self._loaded.wait()
        # A changed file is then refused, and an ended experiment shown, without the robot.
        platform = self._find_platform(began_on, None) if began_on else robot.connect().platform
        self._served, request.platform = self._loaded.serve(platform), platform.name
        for entry in request.policies:
            if server := self._served.get(entry.name):
                entry.url, entry.fingerprint = server.url, server.fingerprint
        return request

    def _register(self, request: NewExperiment) -> Experiment:
        """Starts the experiment, or tells the arena where its checkpoints are served now."""
        if any(server.failed.is_set() for server in self._served.values()):
            raise EvaluationError(
                "a policy's process has ended. Run this again to go on. What the policies printed "
                f"is in {self._config.folder / POLICY_LOG}"
            )
        try:
            return Experiment.model_validate(self._access.client.post("/experiments", request))
        except ArenaError as error:
            if error.code != "experiment_changed":
                raise
            other = f"change `name`, or add --name {_next_name(request.name)!r}"
            if request.series:
                other = f"`arena experiment stop {request.name}` ends this one"
            raise EvaluationError(
                f"{error}. Put the file back to go on, or start another experiment: {other}"
            ) from None

    def _rounds(
        self, player: Player, robot: RobotPlayer | None, request: NewExperiment
    ) -> Iterator[Turn]:
        station, experiment, config = self._station, self.experiment, self._config
        asking = round_request(robot, self._station_id)
        if robot and (name := robot.rig.platform.name) != experiment.platform:
            raise EvaluationError(f"it began on {experiment.platform}, and this is {name}")
        asking.jobs = job_count(self._options.jobs, robot.rig if robot else None, request)
        asking.settings, asking.software = station_settings(config), software(self._pythons())
        if asking.jobs > 1:
            self._console.tell(f"{asking.jobs} jobs play rounds side by side. The first is shown.")
        rounds = Rounds(station, player, experiment.experiment_id, asking)
        rounds.hand_back_other_jobs()
        try:
            with other_jobs(config, experiment.experiment_id, asking) as check_jobs:
                yield from rounds.turns(check_jobs, lambda: self._register(request))
        except BaseException:
            rounds.report_pause()
            raise

    def _pythons(self) -> set[Path]:
        config = self._config
        given = [config.python, *(getattr(s, "python", None) for s in self._file.sources.values())]
        return {find_python(str(python), config.beside) for python in given if python}

    def _check_servers(self) -> None:
        def checked(found: Experiment) -> bool:
            return all(server.state != "checking" for server in found.servers or ())

        self._await(checked, "the relay to check the policies")
        if not (troubled := [s for s in self.experiment.servers or () if s.state != "ready"]):
            return
        lines = ["not every policy can be run:", *(f"  {s.name}: {s.problem}" for s in troubled)]
        if not self._access.own_arena and any(s.state == "unreachable" for s in troubled):
            lines.append(
                f"It is the arena's relay that connects to them, not this machine. {TRY_LOCAL}"
            )
        raise EvaluationError("\n".join(lines))

    def _warn_of_pauses(self, rig: Rig) -> None:
        for server in self.experiment.servers or ():
            problem, charged = server.problem, self._file.policies[server.name].entry.latency
            if not rig.real_time and charged != "measured":
                problem = (
                    too_short(server.rows, rig.platform.rate, charged or 0) if server.rows else None
                )
            if problem:
                # Its pauses will show, so its name would give its label away.
                self._console.tell(f"One policy will pause: {problem}.")

    def _await(self, is_ready: Callable[[Experiment], bool], awaited: str) -> None:
        """Fetches `experiment` until it is ready."""
        path, since = f"/experiments/{segment(self.experiment.experiment_id)}", time.monotonic()
        told = False
        while True:
            reply = self._station.retrying(lambda: self._access.client.get(path))
            self.experiment = Experiment.model_validate(reply)
            if is_ready(self.experiment):
                return
            if not told and time.monotonic() > since + _SLOW_SECONDS:
                self._console.tell(f"Still waiting for {awaited}.")
                told = True
            self._console.wait(poll_seconds(since))


def round_request(robot: RobotPlayer | None, own_id: str) -> RoundRequest:
    """What a station with this robot, or with none, says when it asks for a round."""
    if robot is None:
        return RoundRequest(station_id=own_id)
    cameras = robot.connect().cameras
    return RoundRequest(
        station=cameras.station,
        cameras=list(cameras.names),
        history=True,
        overlap=True,
        station_id=own_id,
    )


def _next_name(name: str) -> str:
    numbered = re.fullmatch(r"(.*)-(\d{1,2})", name)
    return f"{numbered[1]}-{int(numbered[2]) + 1}" if numbered else f"{name}-2"


def _plan(request: NewExperiment) -> str:
    """What the budget can find, and when the experiment can first stop."""
    from robot_arena.stats.comparing.design import Design
    from robot_arena.stats.comparing.planning import plan_of

    question = {"goal", "baseline", "margin", "threshold", "confidence", "budget"}
    design = Design(
        **request.model_dump(include=question),
        policies=tuple(entry.name for entry in request.policies),
        tasks=tuple(task.instruction for task in request.tasks),
        scenes={task.instruction: task.scenes for task in request.tasks if task.scenes},
        sampled={task.instruction for task in request.tasks if not task.cover},
        seed=0,
    )
    return plan_of(design)
