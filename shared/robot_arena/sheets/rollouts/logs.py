"""The logs of LeRobot, Inspect Robots and vla-eval, as tables with a row for each rollout."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from robot_arena.sheets.grid import Grid
from robot_arena.sheets.records import Documents, grid_of_json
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


class Log(NamedTuple):
    grid: Grid
    score: str
    """The header of the scores, unless --column names another."""
    usual_name: str
    """The name that the tool gives the file, whatever the policy."""


def read_log(documents: Documents, name: str) -> Log | None:
    """None if the document is none of these logs."""
    if len(documents) != 1 or not isinstance(log := documents[0][1], dict):
        return None
    runs = {key: run for key, run in [("", log), *log.items()] if _is_lerobots(run)}
    tasks, score, usual_name = log.get("tasks"), "success", ""
    try:
        if runs:
            rows, usual_name = list(_lerobot(runs)), "eval_info"
        elif "samples" in log and "eval" in log:
            score = _scorer(log)
            rows = list(_inspect_robots(log, is_judged=score == "operator"))
        elif isinstance(tasks, list) and tasks and isinstance(tasks[0].get("episodes"), list):
            rows, usual_name = list(_vla_eval(tasks)), str(log.get("benchmark", ""))
        else:
            return None
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        cause = f"lacks {error}" if isinstance(error, KeyError) else "has another shape"
        raise TableError(f"{name} looks like a log of an evaluation tool, but {cause}.") from None
    grid = grid_of_json([(1, rows)], name)
    if runs and not grid.find("seed") and len(grid.columns[0].values) > 10:
        grid.warnings.append(_NO_SCENES)
    if log.get("partial") or log.get("status", "success") != "success":
        grid.warnings.append(f"{name} is of a run that did not finish.")
    return Log(grid, score, usual_name)


def _is_lerobots(run: Any) -> bool:
    return isinstance(run, dict) and ("per_task" in run or "per_episode" in run)


def _lerobot(runs: dict[str, Record]) -> Iterator[Record]:
    """Before LeRobot had suites of tasks, a log held one task's `per_episode` at its top."""
    for key, run in runs.items():
        for entry in run.get("per_task") or [{"metrics": run}]:
            task = " ".join(str(entry[part]) for part in ("task_group", "task_id") if part in entry)
            labels = {"task": task} | ({"policy": key} if len(runs) > 1 else {})
            metrics = entry["metrics"]
            lists = {name: metrics[many] for name, many in _LISTS.items() if metrics.get(many)}
            episodes = metrics.get("per_episode") or [
                {name: each[at] for name, each in lists.items()}
                for at in range(len(lists["success"]))
            ]
            for index, episode in enumerate(episodes):
                yield {"episode": episode.pop("episode_ix", index)} | labels | episode


def _scorer(log: Record) -> str:
    """`success_at_end` is always 0 where a person judges, so any verdict comes before it."""
    trials = [scores for sample in log["samples"] for scores in sample.get("epochs", ())]
    if not (scorers := list(dict.fromkeys(key for scores in trials for key in scores))):
        raise TableError("The log has no scores: every trial ended in an error.")
    passed = {key for scores in trials for key, score in scores.items() if score}
    has_verdicts = any(any(sample.get("operator_judgements", ())) for sample in log["samples"])
    has_judge = "operator" in scorers or log["eval"].get("grader")
    if has_verdicts or "operator" in passed or (has_judge and "success_at_end" not in passed):
        return "operator"
    return next(filter(scorers.__contains__, _SCORERS), scorers[0] if len(scorers) == 1 else "")


def _inspect_robots(log: Record, *, is_judged: bool) -> Iterator[Record]:
    run = log["eval"]
    labels = {"policy": str(run["policy"]), "checkpoint": run.get("policy_checkpoint")}
    labels |= {key: str(run.get(key) or "") for key in ("embodiment", "max_steps", "policy_config")}
    for sample in log["samples"]:
        task = sample.get("instruction") or run.get("task")
        for epoch, scores in enumerate(sample.get("epochs") or [{}]):
            row = labels | {"task": task, "scene": sample["scene_id"], "repeat": epoch} | scores
            if is_judged and (verdicts := sample.get("operator_judgements")):
                row["operator"] = scores.get("success_at_end") or None
                if verdicts[epoch]:
                    row["operator"] = str(verdicts[epoch]).strip().lower() in _YES
            yield row | {"error": not scores and sample.get("status") == "error"}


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
