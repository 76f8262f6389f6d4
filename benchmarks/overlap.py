"""Overlapping inference with motion, beside waiting for each chunk.

    python -m benchmarks.overlap [--seconds 10] [--steps 900] [--lerobot PYTHON]

The robot and its cameras are those of `benchmarks.control_loop`. Each answer takes the stated
latency, give or take a fifth at random, and its chunk lasts 2.5 times that latency. A step is on
time if it reaches the robot at most 1.2 periods after the one before. It needs an idle computer.
"""

import argparse
import json
import math
import subprocess
import time
from pathlib import Path

import av
import numpy as np

from benchmarks.control_loop import CAMERAS, station
from robot_arena.evaluator.execution import Schedule
from robot_arena.wire.platforms import ActionLimits

RATES, LATENCIES, JITTER = (30, 50), (0.05, 0.1, 0.2, 0.4), 0.2


def rows_for(latency, rate):
    return math.ceil(2.5 * latency * rate)


def measure_steps(run, rate, seconds):
    for latency in LATENCIES:
        found = []
        for execution in ("overlap", "wait"):
            task = f"{latency} {JITTER} {rows_for(latency, rate)}"
            outcome, times = run(round(seconds * rate), task=task, execution=execution)
            on_time = np.mean(np.diff(times) * rate <= 1.2)
            found.append(f"{execution} {on_time:.1%} on time, {outcome.measures.rate:.1f} Hz")
        print(f"{rate} Hz, {latency * 1000:.0f} ms: {'; '.join(found)}", flush=True)


def measure_length(run, rate, steps, folder):
    rows, spans = rows_for(0.3, rate), []
    for execution, latency in (("overlap", 0), ("overlap", 0.3), ("wait", 0.3)):
        outcome, times = run(steps, task=f"{latency} {JITTER} {rows}", execution=execution)
        spans.append(times[-1] - times[0])
        # From the robot's own clock: its first action waited for the first chunk.
        first_wait = np.load(folder / "trajectory.npz")["seconds"][0]
        with av.open(folder / f"{CAMERAS[0]}.mp4") as video:
            ratio = video.duration / av.time_base / (first_wait + spans[-1] + 1 / rate)
        print(
            f"{rate} Hz, {steps} steps, {execution} at {latency * 1000:.0f} ms: "
            f"{spans[-1] / spans[0]:.3f} times as long as with no latency; "
            f"the video is {ratio:.4f} of the rollout. {' '.join(outcome.warnings)}",
            flush=True,
        )


def scripted_cases(count=60, steps=200):
    """The delays never use a chunk up, since LeRobot's rollout then ends where ours holds."""
    random = np.random.default_rng(0)
    for number in range(count):
        rate, usual = RATES[number % 2], int(random.integers(1, 20))
        execution, blend = (("overlap", 0), ("overlap", 1), ("rtc", 0))[number % 3]
        rows = int(random.integers(max(3 * usual, rate) + 3, 100))
        delays = usual + random.integers(0, 2, steps)
        chunks = random.random((steps // 3, rows, 1)).round(3)
        yield {
            "rate": rate, "execution": execution, "blend": blend, "steps": steps,
            "delays": delays.tolist(), "chunks": chunks.tolist(),
        }  # fmt: skip


def play(rate, execution, blend, steps, delays, chunks):
    """The rows played, and for each request the rows left and the delay that rtc is told."""
    schedule = Schedule(ActionLimits(low=[-9], high=[9]), rate, overlap=True, blend=blend)
    played, told, period = [], [], 1 / rate
    tick, asked, due = 0, 0, None
    while len(played) < steps:
        if tick == due:
            schedule.answer(np.float32(chunks[len(told) - 1]), tick * period - asked * period)
        if schedule.should_ask:
            asked, due, meanwhile = tick, tick + delays[len(told)], schedule.ask()
            told.append([len(meanwhile.unplayed), meanwhile.delay if execution == "rtc" else None])
        if schedule.left:
            played.append(schedule.play().item())
        tick += 1
    return {"played": played, "told": told}


def cases_like_lerobot(python):
    """For each scripted case, whether LeRobot plays the same rows and asks at the same steps."""
    cases = list(scripted_cases())
    command = [python, Path(__file__).with_name("lerobot_schedule.py")]
    theirs = json.loads(subprocess.check_output(command, input=json.dumps(cases), text=True))
    return [
        ours["told"] == own["told"]
        and len(own["played"]) == case["steps"]
        and np.allclose(ours["played"], own["played"], rtol=0, atol=1e-6)
        for case, own in zip(cases, theirs, strict=True)
        if (ours := play(**case))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=10, help="Of motion, for each setting.")
    parser.add_argument("--steps", type=int, default=900, help="0 leaves the lengths out.")
    parser.add_argument("--lerobot", help="A Python with LeRobot, to compare the schedulers.")
    asked, began = parser.parse_args(), time.monotonic()
    if asked.lerobot:
        same = cases_like_lerobot(asked.lerobot)
        print(f"the same rows as LeRobot's scheduler in {sum(same)} of {len(same)} scripts")
    for rate in RATES:
        with station(rate=rate) as (_, run, folder):
            if asked.seconds:
                measure_steps(run, rate, asked.seconds)
            if asked.steps:
                measure_length(run, rate, asked.steps, folder)
    print(f"{time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
