"""The logs of LeRobot, Inspect Robots and vla-eval, as tables with a row for each rollout."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from robot_arena.sheets.grid import Grid, grid_of_rows
from robot_arena.sheets.headers import header_key
from robot_arena.sheets.records import Documents, json_rows
from robot_arena.sheets.tables import TableError

Record = dict[str, Any]

# The verdicts that Inspect Robots takes for a success.
_YES = ("success", "pass", "yes", "y", "1", "true")
_LISTS = {"success": "successes", "max_reward": "max_rewards", "sum_reward": "sum_rewards"}
_SCORERS = ("success_at_end", "success", "reached_goal_state")
_NO_SCENES = (
    "Nothing in LeRobot's log identifies the scenes, so every episode is taken for a new one. If"
    " the episodes cycle through fewer starting states, the answer is too sure."
)


@dataclass(frozen=True)
class Log:
    tool: str
    grid: Grid
    score: str = "success"
    """The header of the scores, unless --column names another."""
    usual_name: str = ""
    """The `header_key` of the name that the tool gives the file, whatever the policy."""


def read_log(documents: Documents, name: str) -> Log | None:
    """None if the document is none of these logs."""
    if len(documents) != 1 or not isinstance(document := documents[0][1], dict):
        return None
    runs = {"": document} if _is_lerobots(document) else document
    runs = {key: run for key, run in runs.items() if _is_lerobots(run)}
    tasks = document.get("tasks")
    try:
        if runs:
            grid = _grid(_lerobot(runs), name)
            if not grid.find("seed") and len(grid.columns[0].values) > 10:
                grid.warnings.append(_NO_SCENES)
            return Log("LeRobot", grid, usual_name="evalinfo")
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
            labels = {"task": task} | ({"policy": key} if len(runs) > 1 else {})
            metrics = entry["metrics"]
            lists = {
                name: metrics[plural] for name, plural in _LISTS.items() if metrics.get(plural)
            }
            episodes = metrics.get("per_episode") or [
                {name: each[at] for name, each in lists.items()}
                for at in range(len(lists["success"]))
            ]
            for index, episode in enumerate(episodes):
                yield {"episode": episode.pop("episode_ix", index)} | labels | episode


def _inspect_robots(document: Record, name: str) -> Log:
    """`success_at_end` is always 0 where a person judges, so any verdict comes before it."""
    run, samples = document["eval"], document["samples"]
    labels = {"policy": str(run["policy"]), "checkpoint": run.get("policy_checkpoint")}
    labels |= {key: str(run.get(key) or "") for key in ("embodiment", "max_steps", "policy_config")}
    trials = [scores for sample in samples for scores in sample.get("epochs", ())]
    scorers = list(dict.fromkeys(key for scores in trials for key in scores))
    if not scorers:
        raise TableError(f"{name} has no scores: every trial ended in an error.")
    passed = {key for scores in trials for key, score in scores.items() if score}
    is_judged = "operator" in passed or any(any(s.get("operator_judgements", ())) for s in samples)
    is_judged |= bool("operator" in scorers or run.get("grader")) and "success_at_end" not in passed

    def records() -> Iterator[Record]:
        for sample in samples:
            task = sample.get("instruction") or run.get("task")
            for epoch, scores in enumerate(sample.get("epochs") or [{}]):
                row = labels | {"task": task, "scene": sample["scene_id"], "repeat": epoch} | scores
                if is_judged and (verdicts := sample.get("operator_judgements")):
                    row["operator"] = scores.get("success_at_end") or None
                    if verdicts[epoch]:
                        row["operator"] = str(verdicts[epoch]).strip().lower() in _YES
                yield row | {"error": not scores and sample.get("status") == "error"}

    only = scorers[0] if len(scorers) == 1 else ""
    score = "operator" if is_judged else next(filter(scorers.__contains__, _SCORERS), only)
    finished = document.get("status", "success") == "success"
    return Log("Inspect Robots", _grid(records(), name, finished), score)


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
