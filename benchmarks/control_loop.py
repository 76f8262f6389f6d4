"""The control loop's timing beside a bare loop in the same run, and its memory.

    python -m benchmarks.control_loop [--seconds 20] [--long-steps 6000] [--web]

The robot, in a child process, gives three 640x480 images a step at 50 Hz, and notes when each
action reaches it. The policy, in a third process, answers 25 rows after 50 ms. A step's error is
its distance from its time: the start of its chunk, plus a period for each row before it. The bare
loop only sleeps until each step's time. Rounds of the two alternate, so both meet the same noise.
"""

import argparse
import contextlib
import multiprocessing
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from robot_arena.evaluator import Observation

RATE, ROWS = 50, 25
USUAL_TASK = f"0.05 0 {ROWS}"
CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")
ROUND_SECONDS = 5


class Robot:
    """Its cameras pan over a textured scene, with sensor noise, so the encoder has real work."""

    def __init__(self, cameras, times, real_time):
        random = np.random.default_rng(0)
        blocks = random.integers(20, 230, (30, 100, 3)).repeat(16, 0).repeat(16, 1)
        self._scenes = [(blocks + random.normal(0, 3, blocks.shape)).astype("u1") for _ in range(4)]
        self._path, self.real_time, self._times = times, real_time, []

    def observe(self):
        step = len(self._times)
        scene, left = self._scenes[step % 4], abs(2 * step % 600 - 300)
        images = {name: scene[:, left + 300 * n :][:, :640] for n, name in enumerate(CAMERAS)}
        return Observation(images=images, joint_position=np.zeros(14))

    def start(self, action_space):
        self._times = []

    def act(self, action):
        self._times.append(time.monotonic())

    def stop(self):
        np.save(self._path, self._times)

    def reset(self):
        pass

    def close(self):
        pass


def serve_policies(urls):
    """One for each execution. The task gives the latency, its jitter and the chunk's rows."""
    from tests.support.policy_servers import PolicyServer

    def reply(request):
        for server in servers.values():
            server.observations.clear()
        latency, jitter, rows = map(float, request["prompt"].split())
        time.sleep(latency * random.uniform(1 - jitter, 1 + jitter))
        return {"actions": np.zeros((int(rows), 14))}

    random, servers = np.random.default_rng(0), {}
    greeting = {"action_space": "joint_position", "cameras": CAMERAS, "image_resolution": [224] * 2}
    for execution in ("wait", "overlap"):
        server = PolicyServer(greeting=greeting | {"execution": execution}, reply=reply)
        servers[execution] = server.__enter__()
    urls.put({execution: server.url for execution, server in servers.items()})
    threading.Event().wait()


@contextlib.contextmanager
def station(*, rate=RATE, real_time=True):
    """Yields the rig, a function that runs a rollout, and the folder of its files."""
    # Imported here, since the robot's process loads this module and has no use for them.
    from robot_arena.evaluator.config import Config
    from robot_arena.evaluator.driver import Driver
    from robot_arena.evaluator.policy import connected
    from robot_arena.evaluator.rig import Rig
    from robot_arena.evaluator.rollout import Settings, roll_out

    def run(steps, wants_stop=lambda: None, task=USUAL_TASK, execution="wait", video="small"):
        """The outcome, and the times at which the actions reached the robot."""
        config.max_steps = steps
        with connected(url[execution], rig.platform, "benchmark") as policy:
            outcome = roll_out(rig, policy, task, folder, wants_stop, Settings(video=video))
        return outcome, np.load(folder / "times.npy")

    spawn = multiprocessing.get_context("spawn")
    spawn.Process(target=serve_policies, args=[urls := spawn.Queue()], daemon=True).start()
    url = urls.get()
    with tempfile.TemporaryDirectory() as name:
        config = Config(
            robot="benchmarks.control_loop:Robot",
            robot_options={"times": f"{name}/times.npy", "real_time": real_time},
            python=sys.executable,
            platform="ALOHA",
            folder=(folder := Path(name)),
            beside=Path(__file__).parents[1],
        )
        with contextlib.closing(Driver.load(config)) as driver:
            rig = Rig(config, driver, None)
            rig.connect()
            rig.platform = rig.platform.model_copy(update={"rate": rate})
            yield rig, run, folder


def bare_loop(steps):
    times, began = [], time.monotonic()
    for step in range(steps):
        time.sleep(max(began + step / RATE - time.monotonic(), 0))
        times.append(time.monotonic())
    return np.array(times)


def errors(times):
    """In periods, for each step but the first of its chunk."""
    chunks = times.reshape(-1, ROWS)
    return abs((chunks - chunks[:, :1]) * RATE - np.arange(ROWS))[:, 1:].ravel()


def measure_timing(run, seconds, wants_stop=lambda: None):
    ours, bare, outcomes = [], [], []
    for _ in range(max(round(seconds / ROUND_SECONDS), 1)):
        outcome, times = run(ROUND_SECONDS * RATE, wants_stop)
        outcomes.append(outcome)
        ours.extend(errors(times))
        bare.extend(errors(bare_loop(ROUND_SECONDS * RATE)))
    for name, found in (("control loop", np.array(ours)), ("bare loop", np.array(bare))):
        median, high = np.percentile(found, [50, 99]) * 1000 / RATE
        print(
            f"{name}: {np.mean(found <= 0.2):.2%} of {len(found)} steps within a fifth of a "
            f"period; median error {median:.2f} ms, 99th percentile {high:.2f} ms"
        )
    rate = np.mean([outcome.measures.rate for outcome in outcomes])
    print(f"recorded rate {rate:.2f} Hz, waits included")
    for warning in (each for outcome in outcomes for each in outcome.warnings):
        print(warning)


def measure_processor_time(run, steps=250):
    for video in ("none", "small", "full"):
        began = time.process_time()
        run(steps, video=video)
        spent = (time.process_time() - began) / steps
        print(f"video {video}: {spent * 1000:.2f} ms of the client's processor time a step")


def measure_memory(run, long_steps):
    """Unpaced, which keeps the encoder's backlog full: the most memory that a rollout takes."""
    import psutil

    def sample():
        peaks[-1] = max(peaks[-1], sum(each.memory_info().rss for each in processes))

    children = [each for each in psutil.Process().children() if each.status() != "zombie"]
    drivers = [each for each in children if "foreign.host" in " ".join(each.cmdline())]
    processes, peaks = [psutil.Process(), *drivers], []
    for steps in (long_steps // 10, long_steps):
        peaks.append(0)
        run(steps, sample)
        print(f"{steps} steps: client and driver peak at {peaks[-1] / 2**20:.0f} MiB")
    print(f"ten times the steps take {peaks[1] / peaks[0]:.2f} times the memory")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--long-steps", type=int, default=6000, help="0 leaves memory out.")
    parser.add_argument("--web", action="store_true", help="With the console open, and its Stop.")
    asked = parser.parse_args()
    with station() as (rig, run, _):
        if asked.web:
            from benchmarks.console import measure_with_console

            measure_with_console(rig, run, measure_timing, asked.seconds)
        else:
            measure_timing(run, asked.seconds)
    if asked.long_steps:
        with station(real_time=False) as (_, run, _):
            measure_processor_time(run)
            measure_memory(run, asked.long_steps)


if __name__ == "__main__":
    main()
