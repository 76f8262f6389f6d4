"""The reports worker. Each step brings stored state up to date, so repeating one is harmless."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import Select, select

from robot_arena.core.behaviours import behaviour_table
from robot_arena.core.boards import COUNTED
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.reports import Reading, SceneLabel
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.delivery import Chore, Consumer, Delivery, Postpone
from robot_arena.core.events.kinds import (
    CatalogChanged,
    Event,
    MediaReady,
    MediaRejected,
    ReportDue,
    RoundChanged,
    SessionCounted,
    SessionUncounted,
)
from robot_arena.core.logs import log
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.reports.data_files import DataFileError
from robot_arena.reports.labelling import labels
from robot_arena.reports.labelling.categories import Categories, load_categories
from robot_arena.reports.labelling.scenes import label_scene
from robot_arena.reports.metrics import BudgetGauges
from robot_arena.reports.model.endpoint import ask, forget_old_replies
from robot_arena.reports.model.prompting import Answer, Question
from robot_arena.reports.reading import readings
from robot_arena.reports.reading.behaviours import Behaviours, load_behaviours
from robot_arena.reports.scheduling import (
    Job,
    LabelDue,
    ReadingDue,
    running,
    schedule_model_work,
    subject_of,
)
from robot_arena.reports.writing.claims import Writer
from robot_arena.reports.writing.evidence import quotes_of
from robot_arena.reports.writing.publishing import (
    keep_writing,
    lock_reports,
    mark_outdated,
    publish_outdated,
    versions_in,
)
from robot_arena.reports.writing.records import records_of
from robot_arena.reports.writing.topics import choose_topics

_BATCH = 2000
_COUNTS = (SessionCounted, SessionUncounted)
_OF_A_SESSION = (*_COUNTS, RoundChanged, MediaReady, MediaRejected)
_CHANGES: tuple[type[Event], ...] = (*_OF_A_SESSION, CatalogChanged)

J = TypeVar("J", bound=Job)


def on_change(event: Event, delivery: Delivery) -> None:
    _apply_changes(delivery, event)
    _finish(delivery)


def on_label_due(event: LabelDue, delivery: Delivery) -> None:
    runtime = delivery.runtime
    if found := label_scene(runtime, _categories(runtime.settings), event.session_id):
        with _changing(runtime) as db:
            if labels.keep_model_label(db, event.session_id, found):
                mark_outdated(db, versions_in(db, [event.session_id]))


def on_reading_due(event: ReadingDue, delivery: Delivery) -> None:
    runtime, model = delivery.runtime, delivery.runtime.settings.llm_text_model
    with _changing(runtime) as db:
        if model is None or not readings.is_readable(db, event.session_id):
            # It is wanted again when it counts again, or when a model is set.
            readings.forget_readings(db, [event.session_id])
            return
    behaviours = _behaviours(runtime.settings)
    found = readings.read_session(runtime, behaviours, event.session_id)
    with _changing(runtime) as db:
        readings.keep_reading(db, event.session_id, model, behaviours, found)
        mark_outdated(db, versions_in(db, [event.session_id]))


def on_report_due(event: ReportDue, delivery: Delivery) -> None:
    runtime, settings = delivery.runtime, delivery.runtime.settings
    if settings.llm_text_model is None:
        return

    def ask_after_changes(question: Question[Answer]) -> Answer:
        _apply_changes(delivery)
        return ask(runtime, question)

    version_id = subject_of(event)
    with runtime.database.read(steady=True) as db:
        table = behaviour_table(db, db.get_one(PolicyVersion, version_id), COUNTED)
        quotes, records = quotes_of(db, version_id), records_of(db, version_id)
    topics = choose_topics(_behaviours(settings), table.rows if table else [], quotes, records)
    writing = Writer(settings, ask_after_changes, topics, records).write()
    with _changing(runtime) as db:
        keep_writing(db, version_id, writing, table.sessions if table else 0)


def follow_settings(runtime: Runtime) -> None:
    """Catch up with new categories, behaviours or models, which no event announces."""
    categories = _categories(runtime.settings)
    stale = select(Session.id).outerjoin(SceneLabel).where(labels.needing_a_label(categories))
    for ids in _batches(runtime, stale):
        with _changing(runtime) as db:
            labels.label_by_wording(db, categories, ids)
    if model := runtime.settings.llm_text_model:
        behaviours = _behaviours(runtime.settings)
        unread = select(Session.id).outerjoin(Reading)
        for ids in _batches(runtime, unread.where(readings.needing_a_reading(model, behaviours))):
            with _changing(runtime) as db:
                readings.want_readings(db, model, behaviours, ids)
    with _changing(runtime) as db:
        mark_outdated(db, db.scalars(select(PolicyVersion.id)).all())
    publish_outdated(runtime)
    queue_model_work(runtime)


def queue_model_work(runtime: Runtime) -> None:
    """Fill the places of failed jobs, whose handlers did not get as far as that."""
    if runtime.settings.llm_url:
        with _changing(runtime) as db:
            schedule_model_work(db, runtime.settings)


def as_job(work: Callable[[J, Delivery], None]) -> Callable[[J, Delivery], None]:
    """A handler that records the job's state around `work`, and publishes what it changed."""

    def handle(job: J, delivery: Delivery) -> None:
        with running(delivery.runtime, job):
            _apply_changes(delivery)
            work(job, delivery)
            publish_outdated(delivery.runtime)
        _finish(delivery)

    return handle


def _apply_changes(delivery: Delivery, *taken: Event) -> None:
    """Handle all waiting changes. It runs before each request, so a void waits for one at most."""
    runtime, settings = delivery.runtime, delivery.runtime.settings
    if not (events := [*taken, *delivery.absorb(*_CHANGES, limit=_BATCH)]):
        return
    recounted = {event.session_id for event in events if isinstance(event, _COUNTS)}
    touched = {event.session_id for event in events if isinstance(event, _OF_A_SESSION)}
    with _changing(runtime) as db:
        labels.label_by_wording(db, _categories(settings), recounted)
        labels.want_model_labels(db, touched)
        if settings.llm_text_model:
            readings.want_readings(db, settings.llm_text_model, _behaviours(settings), touched)
        if CatalogChanged() in events:
            mark_outdated(db, db.scalars(select(PolicyVersion.id)).all())
        else:
            mark_outdated(db, versions_in(db, recounted))
    publish_outdated(runtime)


def _finish(delivery: Delivery) -> None:
    with delivery.effect() as db:
        lock_reports(db)
        schedule_model_work(db, delivery.runtime.settings)


@contextmanager
def _changing(runtime: Runtime) -> Iterator[Transaction]:
    with runtime.database.write() as db:
        lock_reports(db)
        yield db


def _batches(runtime: Runtime, query: Select[int]) -> list[Sequence[int]]:
    with runtime.database.read() as db:
        return list(db.scalars(query).partitions(_BATCH))


def _categories(settings: Settings) -> Categories:
    with _postponing_if_unreadable("ARENA_CATEGORIES_FILE"):
        return load_categories(settings.categories_file)


def _behaviours(settings: Settings) -> Behaviours:
    with _postponing_if_unreadable("ARENA_BEHAVIOURS_FILE"):
        return load_behaviours(settings.behaviours_file)


@contextmanager
def _postponing_if_unreadable(setting: str) -> Iterator[None]:
    try:
        yield
    except DataFileError as error:
        log.error("file unreadable", setting=setting, error=str(error))
        raise Postpone(f"{setting}: {error}", 30) from None


CONSUMER = Consumer(
    "reports",
    {
        **dict.fromkeys(_CHANGES, on_change),
        LabelDue: as_job(on_label_due),
        ReadingDue: as_job(on_reading_due),
        ReportDue: as_job(on_report_due),
    },
    chores=(
        Chore(3600, follow_settings),
        Chore(30, queue_model_work),
        Chore(86_400, forget_old_replies),
    ),
    collectors=(BudgetGauges,),
)
