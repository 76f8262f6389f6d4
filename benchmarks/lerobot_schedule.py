"""Plays scripted chunks through LeRobot's own scheduler. It runs under LeRobot's Python.

It reads the cases of `benchmarks.overlap.scripted_cases` as JSON, and prints what each played.
"""

import json
import sys

import torch
from lerobot.inference.contracts import ActionChunk, ActionProvenance, ObservationSnapshot
from lerobot.inference.execution import ChunkRuntime
from lerobot.policies.chunk import ExecutionMode


def play(rate, execution, blend, steps, delays, chunks):
    period, tick, rtc = 1 / rate, 0, execution == "rtc"
    runtime = ChunkRuntime(
        mode=ExecutionMode.RTC_GUIDED if rtc else ExecutionMode.CHUNK,
        chunk_merge="append" if rtc else "aligned",
        action_interval=period,
        refill_seconds=0.5,
        max_observation_age_s=1000,
        action_timeout_s=1000,
        startup_timeout_s=1000,
        blend_steps=blend,
        blend_indices=(0,) if blend else (),
        clock=lambda: tick * period,
    )
    runtime.activate()
    played, told, request, due = [], [], None, 0
    while len(played) < steps and not runtime.failure:
        if request and tick == due:
            rows = torch.tensor(chunks[len(told) - 1])
            chunk = ActionChunk(rows, rows, ActionProvenance(0, "task"), len(rows))
            runtime.accept(request, chunk, task_version=0)
            request = None
        seen = runtime.anchor_observation(ObservationSnapshot({}, tick * period, "task"))
        if not request and (request := runtime.begin(seen)):
            due = tick + delays[len(told)]
            told.append([len(request.continuation.provenance), request.delay if rtc else None])
        if row := runtime.pop():
            played.append(row[0].item())
        tick += 1
    return {"played": played, "told": told}


if __name__ == "__main__":
    json.dump([play(**case) for case in json.load(sys.stdin)], sys.stdout)
