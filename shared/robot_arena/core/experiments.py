"""An experiment's stored rounds, as its rules and its analysis take them."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields
from random import Random
from typing import Any

from sqlalchemy import select

from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.secrets import digest
from robot_arena.stats.comparing import design
from robot_arena.stats.comparing.schedule import columns_of
from robot_arena.wire.api.sessions import SessionStatus

# A round that is left out gives its share of the budget back.
LEFT_OUT = (
    SessionStatus.VOIDED, SessionStatus.REJECTED, SessionStatus.HELD, SessionStatus.INCOMPLETE,
)  # fmt: skip
FINISHED = (SessionStatus.SCORED, *LEFT_OUT)
STANDING = Round.replayed_at.is_(None)
UNFINISHED = Round.finished_at.is_(None) & STANDING

QUESTION = tuple(field.name for field in fields(design.Question))
_AS_STORED = ("score", "original_score", "cycle", "cycle_rounds", "failure")


def design_of(experiment: Experiment) -> design.Design:
    tasks = {task["instruction"]: task for task in experiment.tasks}
    steps = {entry.name: entry.details.get("step") for entry in experiment.entries}
    return design.Design(
        policies=tuple(experiment.policies),
        tasks=tuple(tasks),
        scenes={name: task["scenes"] for name, task in tasks.items() if task.get("scenes")},
        sampled={name for name, task in tasks.items() if not task.get("cover", True)},
        training_steps={name: step for name, step in steps.items() if step is not None},
        **{name: getattr(experiment, name) for name in (*QUESTION, "seed", "blind")},
    )


def rounds_of(db: Transaction, experiment: Experiment) -> list[design.Round]:
    """Every round, in the order in which they were assigned. `db` should be steady."""
    names = {entry.version_id: entry.name for entry in experiment.entries}
    own = Round.experiment_id == experiment.id, STANDING
    played = select(Episode.session_id, Episode.version_id, Episode.label)
    played = played.add_columns(Episode.progress, Episode.measures)
    played = played.join(Round, Round.session_id == Episode.session_id)
    episodes: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for episode in db.connection().execute(played.where(*own, Episode.cut_reason.is_(None))):
        episodes[episode.session_id][names[episode.version_id]] = episode
    places = select(Round.session_id, Round.cycle, Round.position, Round.cycle_rounds, Round.task)
    places = places.add_columns(Round.conditions, Round.named_scores, Session.status).join(Session)
    return [
        _round(experiment, place, episodes[place.session_id])
        for place in db.connection().execute(places.where(*own).order_by(Round.number))
    ]


def rollout_columns(experiment: Experiment, rounds: list[design.Round]) -> dict[str, Any]:
    """What is analysed, by the names of the export. A setting's column has one value."""
    if not (sheet := experiment.sheet):
        return columns_of(design_of(experiment), rounds, experiment.stopped_at is not None)
    settings = {name: getattr(experiment, name) for name in QUESTION} | {"stopped": True}
    settings |= {name: sheet.get(name) for name in ("budget", "task_count", "empty", "blind")}
    columns = {
        "round": [scene + 1 for scene in sheet.get("scene") or ()],
        "policy": [sheet["policies"][place] for place in sheet["policy"]],
        "task": [sheet["tasks"][place] for place in sheet["task"]],
        **{name: sheet.get(name) for name in _AS_STORED},
        sheet.get("time_unit", "seconds"): sheet.get("time"),
        "ended": ["crashed" if each else None for each in sheet.get("crashed") or ()],
        **{f"condition.{name}": texts for name, texts in sheet.get("conditions", {}).items()},
        **{name: [value] for name, value in settings.items()},
    }
    columns |= {n: each for n, each in sheet.get("measures", {}).items() if n not in columns}
    return {name: values for name, values in columns.items() if values}


def scene_key(task: str, conditions: Mapping[str, str]) -> str | None:
    return digest(json.dumps([task, conditions], sort_keys=True))[:32] if conditions else None


def seed_of(experiment: Experiment, number: int) -> int:
    """The seed of a round's scene, for a simulator."""
    return Random(f"{experiment.seed} {number}").getrandbits(31)


def _round(experiment: Experiment, place: Any, episodes: Mapping[str, Any]) -> design.Round:
    scores = {name: episode.progress for name, episode in episodes.items()}
    # A missing score is no 0, so such a round cannot count.
    void = place.status in LEFT_OUT or (place.status in FINISHED and None in scores.values())
    counts = place.status in FINISHED and not void
    original = None
    if (named := place.named_scores) is not None:
        original = {name: named.get(episode.label) for name, episode in episodes.items()}
        original = {} if None in original.values() else original
    return design.Round(
        cycle=place.cycle,
        position=place.position,
        cycle_rounds=place.cycle_rounds,
        task=place.task,
        conditions=place.conditions,
        policies=tuple(name for name in experiment.policies if name in episodes),
        scores=scores if counts else None,
        void=void,
        original_scores=None if original == (scores if counts else {}) else original,
        measures={name: episode.measures for name, episode in episodes.items()},
    )
