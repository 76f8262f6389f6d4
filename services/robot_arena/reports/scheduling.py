"""Model work waits in the tables, and enters the queue a few jobs at a time.

So a backlog never stands in front of a void, and an outage postpones a few events only.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import delete, select, text, update

from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.reports import (
    JobState,
    ModelJob,
    PolicyReport,
    Reading,
    SceneLabel,
)
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.delivery import Postpone
from robot_arena.core.events.kinds import Event, ReportDue
from robot_arena.core.events.outbox import announce
from robot_arena.core.objects.store import StoreUnavailable
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.reports.model.budget import EndpointRefused

# Both limits hold for labels and for readings separately.
QUEUED_AT_ONCE = 8
# So many failures are a fault of the set-up, and more requests would only cost more.
MOST_FAILED = 50


class LabelDue(Event, name="label.due", to=["reports"]):
    """A model is to label this session's scene."""

    session_id: int


class ReadingDue(Event, name="reading.due", to=["reports"]):
    """A model is to read this session's feedback."""

    session_id: int


Job = LabelDue | ReadingDue | ReportDue


def schedule_model_work(db: Transaction, settings: Settings) -> None:
    """Queue the next jobs. The caller holds the reports lock."""
    if settings.llm_url is None:
        return
    more_labels = _schedule_sessions(db, LabelDue, SceneLabel)
    if settings.llm_text_model is None:
        return
    more_readings = _schedule_sessions(db, ReadingDue, Reading)
    # A report is written from labels and readings, so it goes behind the last of them.
    if not (more_labels or more_readings):
        unfinished = select(ModelJob.subject_id).filter_by(kind=ReportDue.name)
        due = select(PolicyVersion.policy_id, PolicyVersion.id).join(PolicyReport)
        due = due.where(PolicyReport.due, PolicyVersion.id.not_in(unfinished))
        _queue(db, [ReportDue(*row) for row in db.execute(due.order_by(PolicyVersion.id))])


def subject_of(job: Job) -> int:
    """The id of the job's session, or of its policy version."""
    return job.version_id if isinstance(job, ReportDue) else job.session_id


@contextmanager
def running(runtime: Runtime, job: Job) -> Iterator[None]:
    """Record the job's state. One that fails, or whose worker dies, stays `STARTED`."""
    row = (ModelJob.kind == job.name) & (ModelJob.subject_id == subject_of(job))

    def record(state: JobState) -> None:
        with runtime.database.write() as db:
            db.execute(update(ModelJob).where(row).values(state=state))

    record(JobState.STARTED)
    try:
        yield
    except (Postpone, StoreUnavailable):
        record(JobState.QUEUED)
        raise
    except EndpointRefused:
        record(JobState.REFUSED)
        raise
    with runtime.database.write() as db:
        db.execute(delete(ModelJob).where(row))


def _schedule_sessions(
    db: Transaction, kind: type[LabelDue | ReadingDue], table: type[SceneLabel | Reading]
) -> bool:
    """Queue wanted sessions, newest first. Returns whether more are to follow."""
    states = db.scalars(select(ModelJob.state).filter_by(kind=kind.name)).all()
    queued = states.count(JobState.QUEUED)
    if len(states) - queued >= MOST_FAILED:
        return False
    places = max(0, QUEUED_AT_ONCE - queued)
    unfinished = select(ModelJob.subject_id).filter_by(kind=kind.name)
    wanted = db.scalars(
        select(table.session_id)
        # Bare, as in the partial index, which SQLite would not match with "wanted = 1".
        .where(text("wanted"), table.session_id.not_in(unfinished))
        .order_by(table.session_id.desc())
        .limit(places + 1)
    ).all()
    if taken := wanted[:places]:
        db.execute(update(table).where(table.session_id.in_(taken)).values(wanted=False))
        _queue(db, [kind(session_id) for session_id in taken])
    return len(wanted) > places


def _queue(db: Transaction, jobs: Sequence[Job]) -> None:
    db.add_all(ModelJob(kind=job.name, subject_id=subject_of(job)) for job in jobs)
    announce(db, *jobs)
