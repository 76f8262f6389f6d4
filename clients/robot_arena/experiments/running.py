"""From an experiment's file to its result, going on from wherever it was left."""

import ipaddress
import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import urlsplit

from robot_arena.evaluator.console import Console
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.robot_player import LoadDriver, RobotPlayer
from robot_arena.evaluator.station import Station, open_station
from robot_arena.experiments.access import Access, station_id
from robot_arena.experiments.checkpoints import served_checkpoints
from robot_arena.experiments.file import ExperimentFile
from robot_arena.experiments.rounds import Rounds
from robot_arena.serving.server import Served
from robot_arena.stats.comparing.planning import plan
from robot_arena.wire.api.experiments import ENDED, Entry, Experiment, NewExperiment, RoundRequest
from robot_arena.wire.client import ArenaClient, segment
from robot_arena.wire.errors import ArenaError
from robot_arena.wire.platforms import Platform

_POLL_SECONDS = 0.25
_SLOW_SECONDS = 30
_LOCAL = "To use an arena on this machine instead, run this again with --local."


def run_experiment(
    file: ExperimentFile,
    access: Access,
    console: Console,
    *,
    own_arena: bool = False,
    published: bool = False,
    load_driver: LoadDriver = Driver.load,
) -> Experiment:
    """Returns the experiment once it has ended. `own_arena` is one that runs on this machine."""
    client = access.client
    _check_within_reach(file, client.url, own_arena)
    own = {"arena": client.url, "code": access.station_code(file.station)}
    config = file.station.model_copy(update=own)

    def find_platform(name: str, described: Platform | None) -> Platform:
        if described:
            access.add_platform(described, console.tell)
        return station.broker.platform(name, described)

    with (
        open_station(config, console) as station,
        RobotPlayer(config, console, find_platform, load_driver) as robot,
    ):
        station.deliver_rounds()
        earlier = access.find(file.request.name)
        # Then a changed file is refused, and an ended experiment shown, without the robot.
        begun = earlier is not None and earlier["rollouts"] > 0
        if earlier and begun:
            platform = station.broker.platform(earlier["platform"], None)
        else:
            platform = robot.connect().platform
        if file.checkpoints:
            console.tell(f"Loading {', '.join(file.checkpoints)}.")
        with served_checkpoints(file, platform) as served:
            request = _request(file, served, access, platform.name, published)
            register = partial(_register, client, request, served)
            experiment = station.retrying(register)
            watch = _Watch(client, experiment.experiment_id, station)
            if experiment.state not in ENDED:
                console.tell(
                    f"{'Going on with' if begun else 'Starting'} {experiment.page(client.url)}"
                )
                if not begun:
                    _check_servers(watch.until_checked(), own_arena)
                    console.tell(_plan(request))
                if (name := robot.connect().platform.name) != experiment.platform:
                    raise EvaluationError(f"it began on {experiment.platform}, and this is {name}")
                asking = round_request(robot, station_id(config.folder))
                Rounds(station, robot, experiment.experiment_id, asking, register).play()
                console.tell("\nThe experiment has ended.")
                robot.park()
        return watch.until(lambda found: found.current, "the ranking worker")


def round_request(robot: RobotPlayer, own_id: str) -> RoundRequest:
    cameras = robot.connect().cameras
    return RoundRequest(
        station=cameras.station, cameras=list(cameras.names), history=True, station_id=own_id
    )


class _Watch:
    def __init__(self, client: ArenaClient, experiment_id: str, station: Station) -> None:
        self._get = partial(client.get, f"/experiments/{segment(experiment_id)}")
        self._station, self._console = station, station.console

    def until_checked(self) -> Experiment:
        def checked(found: Experiment) -> bool:
            return all(server.state != "checking" for server in found.servers or ())

        return self.until(checked, "the relay to check the policies")

    def until(self, is_ready: Callable[[Experiment], bool], awaited: str) -> Experiment:
        slow_at: float | None = time.monotonic() + _SLOW_SECONDS
        while True:
            reply = self._station.retrying(self._get)
            if is_ready(experiment := Experiment.model_validate(reply)):
                return experiment
            if slow_at and time.monotonic() > slow_at:
                self._console.tell(f"Still waiting for {awaited}.")
                slow_at = None
            self._console.wait(_POLL_SECONDS)


def _request(
    file: ExperimentFile,
    served: Mapping[str, Served],
    access: Access,
    platform: str,
    published: bool,
) -> NewExperiment:
    entries = {entry.name: entry for entry in file.request.policies}
    for name, server in served.items():
        entries[name] = Entry(name=name, url=server.url, fingerprint=server.fingerprint)
    known = {"platform": platform, "organization": access.organization, "published": published}
    return file.request.model_copy(update={"policies": list(entries.values()), **known})


def _register(
    client: ArenaClient, request: NewExperiment, served: Mapping[str, Served]
) -> Experiment:
    """Starts the experiment, or tells the arena where its checkpoints are served now."""
    if any(server.failed.is_set() for server in served.values()):
        raise EvaluationError("a checkpoint's process has ended. Run this again to go on")
    try:
        return Experiment.model_validate(client.post("/experiments", request))
    except ArenaError as error:
        if error.code != "experiment_changed":
            raise
        raise EvaluationError(
            f"{error}. Put the file back to go on, or start another experiment: change `name`, "
            f"or add --name {_next_name(request.name)!r}"
        ) from None


def _next_name(name: str) -> str:
    numbered = re.fullmatch(r"(.*)-(\d{1,2})", name)
    return f"{numbered[1]}-{int(numbered[2]) + 1}" if numbered else f"{name}-2"


def _plan(request: NewExperiment) -> str:
    design = request.model_dump(include={"budget", "margin", "confidence"})
    return plan(len(request.policies), **design).summary


def _check_within_reach(file: ExperimentFile, arena: str, own_arena: bool) -> None:
    """Another machine's relay would take a loopback address for its own."""
    here = [entry.name for entry in file.request.policies if _is_loopback(entry.url)]
    if here and not (own_arena or _is_loopback(arena)):
        raise EvaluationError(
            f"the relay of {arena} cannot reach {', '.join(here)} on this machine. Give an address "
            f"that it can reach, as `arena policy serve --host` does. {_LOCAL}"
        )


def _is_loopback(url: str | None) -> bool:
    host = urlsplit(url or "").hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _check_servers(experiment: Experiment, own_arena: bool) -> None:
    if not (troubled := [each for each in experiment.servers or () if each.state != "ready"]):
        return
    lines = ["not every policy can be run:", *(f"  {s.name}: {s.problem}" for s in troubled)]
    if not own_arena and any(server.state == "unreachable" for server in troubled):
        lines.append(f"It is the arena's relay that connects to them, not this machine. {_LOCAL}")
    raise EvaluationError("\n".join(lines))
