"""Storing a new round, with its session and episodes."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from robot_arena.broker.http.access import Caller
from robot_arena.broker.platforms.registry import runnable_platform
from robot_arena.core.database.tables.experiments import Experiment, ExperimentEntry, Round
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.experiments import scene_key
from robot_arena.wire.api.designs import MANUAL_CAMERA, filled_in
from robot_arena.wire.api.sessions import ALL_LABELS, SessionKind, SessionState, SessionStatus

# The columns that the schedule decides.
PLACE = ("number", "cycle", "position", "cycle_rounds", "task", "conditions")


def add_round(
    db: Transaction,
    who: Caller,
    experiment: Experiment,
    place: Mapping[str, Any],
    entries: Sequence[ExperimentEntry],
    session_id: str | None = None,
) -> Round:
    """`entries` are in the order of their labels. The caller holds the experiment's lock."""
    manual = experiment.manual
    session = Session(
        public_id=session_id or str(uuid.uuid4()),
        kind=SessionKind.ROUND,
        platform=experiment.platform,
        cameras=[MANUAL_CAMERA] if manual else runnable_platform(db, experiment.platform).cameras,
        evaluator_id=who.id,
        organization_id=experiment.organization_id,
        instruction=filled_in(place["task"], place["conditions"]),
        state=SessionState.OPEN,
        status=SessionStatus.OPEN,
        episodes=[
            Episode(label=label, version=entry.version, measures={})
            for label, entry in zip(ALL_LABELS, entries, strict=False)
        ],
    )
    scene = scene_key(place["task"], place["conditions"])
    added = Round(
        session=session, experiment_id=experiment.id, rollouts=len(entries), scene=scene, **place
    )
    db.add(added)
    experiment.rollouts_used = Experiment.rollouts_used + len(entries)
    db.flush()
    return added
