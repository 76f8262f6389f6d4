"""The client. See docs/guides/python.md."""

import io
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

import pandas as pd

from robot_arena.importing.rollouts import past_experiment
from robot_arena.local.connection import connect
from robot_arena.sheets.rollouts.sources import Sources
from robot_arena.stats import CompareResult
from robot_arena.wire.api.boards import Standing
from robot_arena.wire.api.experiments import ExperimentSummary, experiment_path
from robot_arena.wire.api.sessions import SessionSummary
from robot_arena.wire.errors import ArenaError

WAIT_SECONDS = 60


class Arena:
    """By default the arena in ARENA_URL and ARENA_TOKEN, or else the one on this machine.

    A refusal or an outage raises `ArenaError`. An experiment is named by its name or its id.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._api = connect(url, token)
        self.url = self._api.url

    def create_experiment(
        self,
        name: str,
        policies: Mapping[str, str | Mapping[str, Any]],
        tasks: Sequence[str | Mapping[str, Any]],
        budget: int,
        **design: Any,
    ) -> str:
        """Returns its id. The same call again returns the same experiment.

        Each policy is a server's URL, the name of one of the arena's policies, or the API's
        fields. `design` holds further keys of an experiment's file, such as `goal`, `baseline`
        and `threshold`, and may hold `platform` and `published`.
        """
        entries = [{"name": key, **_source(value)} for key, value in policies.items()]
        described = [{"instruction": task} if isinstance(task, str) else task for task in tasks]
        body = {"name": name, "policies": entries, "tasks": described, "budget": budget, **design}
        return str(self._api.post("/experiments", body)["experiment_id"])

    def import_experiment(self, name: str, table: Sources, **design: Any) -> str:
        """Keeps rollouts that `compare` can read as a finished experiment, and returns its id."""
        body = past_experiment(name, table, **design)
        return str(self._api.post("/imports/experiments", body)["experiment_id"])

    def stop_experiment(self, experiment: str, reason: str | None = None) -> None:
        self._api.post(f"{experiment_path(self._api, experiment)}/stop", {"reason": reason})

    def experiments(self) -> pd.DataFrame:
        """A row for each experiment that you can see, newest first."""
        return _frame(list(self._api.items("/experiments")), ExperimentSummary)

    def result(self, experiment: str) -> CompareResult:
        """Its result so far, which has `answer`, `pick`, `summary`, `to_frame()` and `plot()`."""
        path = experiment_path(self._api, experiment)
        found = _when_ready(lambda: self._api.get(path), lambda reply: reply["current"])
        if found["result"] is None:
            raise ArenaError(found["summary"], 409)
        return CompareResult.from_dict(found["result"])

    def rollouts(self, experiment: str) -> pd.DataFrame:
        """A row for each rollout, with all that was recorded. `compare` agrees with the result."""
        path = f"{experiment_path(self._api, experiment)}/export"
        table = self._api.send("GET", path, params={"format": "parquet"}).content
        return pd.read_parquet(io.BytesIO(table))

    def board(self, **filters: Any) -> pd.DataFrame:
        """A row for each policy. `filters` are those of `/api/v1/leaderboard`."""
        query = {name: value for name, value in filters.items() if value is not None}
        reply = _when_ready(
            lambda: self._api.send("GET", "/leaderboard", params=query),
            lambda reply: reply.status_code != 202,
        )
        return _frame(reply.json()["policies"], Standing)

    def sessions(self, limit: int | None = None, **filters: Any) -> pd.DataFrame:
        """A row for each session, newest first. `filters` are those of `/api/v1/sessions`."""
        return _frame(list(islice(self._api.items("/sessions", **filters), limit)), SessionSummary)


def _source(policy: str | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(policy, str):
        return policy
    return {"url" if "://" in policy else "policy": policy}


def _when_ready(fetch: Callable[[], Any], is_ready: Callable[[Any], bool]) -> Any:
    deadline = time.monotonic() + WAIT_SECONDS
    while not is_ready(reply := fetch()):
        if time.monotonic() > deadline:
            raise ArenaError("no answer was computed; is the arena's ranking service running?")
        time.sleep(0.2)
    return reply


def _frame(rows: list[dict[str, Any]], model: Any) -> pd.DataFrame:
    """Has its columns even with no rows."""
    frame = pd.DataFrame(rows, columns=list(model.model_fields))
    for name in frame.columns[frame.columns.str.endswith("_at")]:
        frame[name] = pd.to_datetime(frame[name], utc=True, format="ISO8601")
    return frame
