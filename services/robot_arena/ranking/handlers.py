"""All of the ranking worker that needs pandas and SciPy."""

from robot_arena.core.events.delivery import Delivery
from robot_arena.core.events.kinds import (
    BoardRequested,
    CatalogChanged,
    Event,
    ExperimentChanged,
    SessionCounted,
    SessionLabelled,
    SessionUncounted,
)
from robot_arena.ranking.experiments import on_experiment_changed
from robot_arena.ranking.jobs import run_jobs
from robot_arena.ranking.publishing import refit
from robot_arena.ranking.review import review_boards

__all__ = ["handle", "review_boards"]

_OF_A_SESSION = (SessionCounted, SessionUncounted, SessionLabelled)


def handle(event: Event, delivery: Delivery) -> None:
    match event:
        case ExperimentChanged():
            on_experiment_changed(event, delivery)
        case BoardRequested():
            # New results come before filter requests, so filters cannot delay the main board.
            try:
                _catch_up(delivery)
            finally:  # a refit that failed leaves the last snapshot to answer from
                run_jobs(delivery.runtime, event.request_id)
        case _:
            _catch_up(delivery, event)


def _catch_up(delivery: Delivery, *taken: Event) -> None:
    if events := [*taken, *delivery.absorb(*_OF_A_SESSION, CatalogChanged)]:
        sessions = {event.session_id for event in events if isinstance(event, _OF_A_SESSION)}
        refit(delivery.runtime, None if CatalogChanged() in events else sessions)
