"""The logs of LeRobot, Inspect Robots and vla-eval, as tables with a row for each rollout."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from robot_arena.sheets.grid import Grid, grid_of_rows
from robot_arena.sheets.headers import header_key
from robot_arena.sheets.records import json_rows
from robot_arena.sheets.tables import TableError

Record = dict[str, Any]

# The verdicts that Inspect Robots takes for a success.
_YES = ("success", "pass", "yes", "y", "1", "true")


@dataclass(frozen=True)
class Log:
    tool: str
    grid: Grid
    score: str = "success"
    """The header of the scores, unless --column names another."""
    usual_name: str = ""
    """The `header_key` of the name that the tool gives the file, whatever the policy."""


def read_log(document: Any, name: str) -> Log | None:
    """None if the document is none of these logs."""
    if not isinstance(document, dict):
        return None
    runs = {"": document} if _is_lerobots(document) else document
    runs = {key: run for key, run in runs.items() if _is_lerobots(run)}
    tasks = document.get("tasks")
    try:
        if runs:
            return Log("LeRobot", _grid(_lerobot(runs), name), usual_name="evalinfo")
        if "samples" in document and "eval" in document:
            return _inspect_robots(document, name)
        if isinstance(tasks, list) and tasks and isinstance(tasks[0].get("episodes"), list):
            grid = _grid(_vla_eval(tasks), name, finished=not document.get("partial"))
            return Log("vla-eval", grid, usual_name=header_key(document.get("benchmark", "")))
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        cause = f"lacks {error}" if isinstance(error, KeyError) else "has another shape"
        raise TableError(f"{name} looks like a log of an evaluation tool, but {cause}.") from None
    return None


def _grid(records: Iterator[Record], name: str, finished: bool = True) -> Grid:
    if not (rows := list(records)):
        raise TableError(f"{name} has no rollouts.")
    grid = grid_of_rows(json_rows([(1, rows)], name), name)
    if not finished:
        grid.warnings.append(f"{name} is of a run that did not finish.")
    return grid


def _is_lerobots(run: Any) -> bool:
    return isinstance(run, dict) and ("per_task" in run or "per_episode" in run)


def _lerobot(runs: dict[str, Record]) -> Iterator[Record]:
    """Before LeRobot had suites of tasks, a log held one task's `per_episode` at its top."""
    for key, run in runs.items():
        for entry in run.get("per_task") or [{"metrics": run}]:
            task = " ".join(str(entry[part]) for part in ("task_group", "task_id") if part in entry)
            metrics, labels = (
                entry["metrics"],
                {"task": task} | ({"policy": key} if len(runs) > 1 else {}),
            )
            episodes = metrics.get("per_episode") or [{"success": s} for s in metrics["successes"]]
            for index, episode in enumerate(episodes):
                rewards = {
                    n: metrics[f"{n}s"][index]
                    for n in ("max_reward", "sum_reward")
                    if metrics.get(f"{n}s")
                }
                yield labels | {"episode": episode.pop("episode_ix", index)} | rewards | episode


def _inspect_robots(document: Record, name: str) -> Log:
    """`success_at_end` is always 0 where a person judges, so any verdict comes before it."""
    run, samples = document["eval"], document["samples"]
    labels = {"policy": str(run["policy"]), "checkpoint": run.get("policy_checkpoint")}
    labels |= {key: str(run.get(key) or "") for key in ("embodiment", "max_steps", "policy_config")}
    trials = [scores for sample in samples for scores in sample.get("epochs", ())]
    scorers = list(dict.fromkeys(key for scores in trials for key in scores))
    is_judged = any(any(sample.get("operator_judgements", ())) for sample in samples)
    if "operator" in scorers or run.get("grader"):
        is_judged |= any(s.get("operator") for s in trials) or not any(
            s.get("success_at_end") for s in trials
        )

    def records() -> Iterator[Record]:
        for sample in samples:
            scene = {
                "task": sample.get("instruction") or run.get("task"),
                "scene": sample["scene_id"],
            }
            for epoch, scores in enumerate(sample.get("epochs") or [{}]):
                row = labels | scene | {"repeat": epoch} | scores
                if is_judged and (verdicts := sample.get("operator_judgements")):
                    unjudged = scores.get("success_at_end") or None
                    row["operator"] = (
                        str(verdicts[epoch]).strip().lower() in _YES
                        if verdicts[epoch]
                        else unjudged
                    )
                yield row | {"error": not scores and sample.get("status") == "error"}

    known = ["operator"] * is_judged + [
        k for k in ("success_at_end", "success", "reached_goal_state") if k in scorers
    ]
    if not (known or scorers):
        raise TableError(f"{name} has no scores: every trial ended in an error.")
    grid = _grid(records(), name, finished=document.get("status", "success") == "success")
    return Log("Inspect Robots", grid, (known or scorers * (len(scorers) == 1) or [""])[0])


def _vla_eval(tasks: list[Record]) -> Iterator[Record]:
    """Its `elapsed_sec` is the machine's time, so only the steps are kept."""
    for task in tasks:
        for episode in task["episodes"]:
            yield {
                "success": None,
                **(episode.get("metrics") or {}),
                "task": task["task"],
                "task_idx": episode.get("task_idx", task.get("task_idx")),
                "episode": episode.get("episode_idx", episode["episode_id"]),
                "steps": episode.get("steps"),
                "error": episode.get("failure_reason"),
            }
