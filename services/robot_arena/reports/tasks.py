"""The reports worker. Counts and wording never wait for a model."""

import time
from collections.abc import Sequence

import structlog
from sqlalchemy import select

from robot_arena.core.database import Transaction
from robot_arena.core.delivery import Chore, Consumer, Delivery, Postpone
from robot_arena.core.events import (
    CatalogChanged,
    Event,
    MediaReady,
    MediaRejected,
    ReportDue,
    SessionCounted,
    SessionUncounted,
)
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.core.tables.broker import Policy, Session
from robot_arena.core.tables.reports import SceneLabel
from robot_arena.reports import labels
from robot_arena.reports.categories import Categories, CategoriesError, load_categories
from robot_arena.reports.endpoint import ask, forget_old_replies
from robot_arena.reports.evidence import evidence_of
from robot_arena.reports.metrics import BudgetGauges
from robot_arena.reports.prompting import Question
from robot_arena.reports.publishing import guard_reports, keep_writing, publish
from robot_arena.reports.records import records_of
from robot_arena.reports.scenes import look_at
from robot_arena.reports.scheduling import LabelDue, schedule_model_work
from robot_arena.reports.writing import Claims, Writer

_BATCH = 2000
_COUNTS = (SessionCounted, SessionUncounted)
_OF_A_SESSION = (*_COUNTS, MediaReady, MediaRejected)
_CHANGES: tuple[type[Event], ...] = (*_OF_A_SESSION, CatalogChanged)

log = structlog.get_logger()


def on_change(event: Event, delivery: Delivery) -> None:
    events = [event, *delivery.absorb(*_CHANGES, limit=_BATCH)]
    with delivery.effect() as db:
        _follow(db, delivery.runtime.settings, events)


def on_label_due(event: LabelDue, delivery: Delivery) -> None:
    settings = delivery.runtime.settings
    _let_changes_overtake(delivery)
    found = look_at(delivery.runtime, _categories(settings), event.session_id)
    with delivery.effect() as db:
        guard_reports(db)
        if found and labels.keep_model_label(db, event.session_id, found):
            publish(db, settings, labels.policies_in(db, [event.session_id]))
        schedule_model_work(db, settings)


def on_report_due(event: ReportDue, delivery: Delivery) -> None:
    runtime, settings = delivery.runtime, delivery.runtime.settings
    if settings.llm_text_model is None:
        return
    deadline = time.monotonic() + settings.event_limit_seconds / 4

    def ask_in_turn(question: Question[Claims]) -> Claims:
        if time.monotonic() > deadline:
            raise Postpone("a long report goes on from its cached stages", 0)
        _let_changes_overtake(delivery)
        return ask(runtime, question)

    with runtime.database.read(steady=True) as db:
        evidence, records = evidence_of(db, event.policy_id), records_of(db, event.policy_id)
    writing = Writer(settings, ask_in_turn, evidence, records).write()
    with delivery.effect() as db:
        guard_reports(db)
        keep_writing(db, event.policy_id, writing, len(evidence))
        publish(db, settings, [event.policy_id])
        schedule_model_work(db, settings)


def follow_settings(runtime: Runtime) -> None:
    """Catch up with new categories or a new model, which no event announces."""
    settings = runtime.settings
    stale = select(Session.id).outerjoin(SceneLabel)
    with runtime.database.read() as db:
        ids = db.scalars(stale.where(labels.needing_a_label(_categories(settings)))).all()
        policy_ids = db.scalars(select(Policy.id)).all()
    for start in range(0, len(ids), _BATCH):
        with runtime.database.write() as db:
            guard_reports(db)
            labels.label_by_wording(db, _categories(settings), ids[start : start + _BATCH])
    for policy_id in policy_ids:
        with runtime.database.write() as db:
            guard_reports(db)
            publish(db, settings, [policy_id])
    keep_model_busy(runtime)


def keep_model_busy(runtime: Runtime) -> None:
    """A parked event frees its place without a handler's finishing to fill it."""
    if runtime.settings.llm_url:
        with runtime.database.write() as db:
            guard_reports(db)
            schedule_model_work(db, runtime.settings)


def _follow(db: Transaction, settings: Settings, events: Sequence[Event]) -> None:
    guard_reports(db)
    recounted = {event.session_id for event in events if isinstance(event, _COUNTS)}
    labels.label_by_wording(db, _categories(settings), recounted)
    labels.want_model_labels(db, {e.session_id for e in events if isinstance(e, _OF_A_SESSION)})
    if CatalogChanged() in events:
        publish(db, settings, db.scalars(select(Policy.id)).all())
    else:
        publish(db, settings, labels.policies_in(db, recounted))
    schedule_model_work(db, settings)


def _let_changes_overtake(delivery: Delivery) -> None:
    """However much model work is queued, a result or a void waits for one request at most."""
    if events := delivery.absorb(*_CHANGES, limit=_BATCH):
        with delivery.runtime.database.write() as db:
            _follow(db, delivery.runtime.settings, events)


def _categories(settings: Settings) -> Categories:
    try:
        return load_categories(settings.categories_file)
    except CategoriesError as error:
        log.error("categories unreadable", error=str(error))
        raise Postpone(f"ARENA_CATEGORIES_FILE: {error}", 30) from None


CONSUMER = Consumer(
    "reports",
    {**dict.fromkeys(_CHANGES, on_change), LabelDue: on_label_due, ReportDue: on_report_due},
    chores=(
        Chore(3600, follow_settings),
        Chore(30, keep_model_busy),
        Chore(86_400, forget_old_replies),
    ),
    collectors=(BudgetGauges,),
)
