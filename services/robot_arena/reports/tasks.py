"""The reports worker."""

from sqlalchemy import select

from robot_arena.core.delivery import Consumer, Delivery
from robot_arena.core.events import (
    CatalogChanged,
    Event,
    MediaReady,
    MediaRejected,
    SessionCounted,
    SessionUncounted,
)
from robot_arena.core.tables.broker import Policy
from robot_arena.reports.categories import load_categories
from robot_arena.reports.labels import label_by_wording, policies_in
from robot_arena.reports.publishing import guard_reports, publish

_CHANGES = (SessionCounted, SessionUncounted, MediaReady, MediaRejected, CatalogChanged)


def on_change(event: Event, delivery: Delivery) -> None:
    settings = delivery.runtime.settings
    events = [event, *delivery.absorb(*_CHANGES, limit=2000)]
    ids = {e.session_id for e in events if isinstance(e, SessionCounted | SessionUncounted)}
    with delivery.effect() as db:
        guard_reports(db)
        label_by_wording(db, load_categories(settings.categories_file), ids)
        everyone = CatalogChanged() in events
        publish(
            db, settings, db.scalars(select(Policy.id)).all() if everyone else policies_in(db, ids)
        )


CONSUMER = Consumer("reports", dict.fromkeys(_CHANGES, on_change))
