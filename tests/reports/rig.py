"""The reports worker and the broker, in this process."""

import io
from functools import cached_property

from PIL import Image
from sqlalchemy import select, update

from robot_arena.core.clock import now
from robot_arena.core.database.tables.ingest import Media
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.reports import ModelDay
from robot_arena.core.database.tables.sessions import Episode, Upload
from robot_arena.core.events.kinds import MediaReady, SessionCounted
from robot_arena.core.events.outbox import announce
from robot_arena.reports.tasks import CONSUMER
from robot_arena.wire.api.reports import Report
from robot_arena.wire.client import segment
from tests.support import rows
from tests.support.api import Api

FEEDBACK = "A grasped the cup at once. B was unable to reach it and didn't retry."


class Rig:
    def __init__(self, runtime):
        self.runtime = runtime

    @cached_property
    def api(self):
        return Api(self.runtime)

    def add(self, count=1, **values):
        """Counted sessions, by default wins of alpha over beta."""
        with self.runtime.database.write() as db:
            made = [rows.session(db, **{"feedback": FEEDBACK, **values}) for _ in range(count)]
            announce(db, *(SessionCounted(row.id) for row in made))
        return made

    def upload(self, session, *cameras, label="A"):
        with self.runtime.database.write() as db:
            episode = db.get(Episode, session.episode(label).id)
            uploads = [
                Upload(episode=episode, kind=kind, key=f"{session.id}/{label}/{kind}", size=1)
                for kind in cameras
            ]
            db.add_all(uploads)
        return uploads

    def ingest(self, session, upload, picture=None):
        picture = picture or Image.new("RGB", (1280, 720), "red")
        picture.save(jpeg := io.BytesIO(), "JPEG")
        self.runtime.objects.put(key := f"{upload.key}.jpg", io.BytesIO(jpeg.getvalue()))
        with self.runtime.database.write() as db:
            db.add(Media(upload_id=upload.id, frame_key=key, video_key=upload.key))
            announce(db, MediaReady(session.id, upload.id))

    def drain(self):
        rows.drain(self.runtime, CONSUMER)

    def later(self):
        """As if every delay had passed."""
        with self.runtime.database.write() as db:
            db.execute(update(OutboxRow).values(due_at=now()))
            db.execute(update(ModelDay).values(paused_until=None))
        self.drain()

    def undone(self, consumer="reports"):
        with self.runtime.database.read() as db:
            return db.scalars(select(OutboxRow).filter_by(consumer=consumer, done_at=None)).all()

    def void(self, session):
        scope = {"session_id": session.public_id, "reason": "staged"}
        return self.api.operator.post("/voids", scope)

    def report(self, name="alpha"):
        return Report(**self.api.visitor.get(f"/policies/{segment(name)}/report"))

    def label(self, session):
        return self.api.visitor.get(f"/sessions/{session.public_id}/label")

    def official(self, name="alpha"):
        analyses = self.api.http.get("/api/policy_analysis.json").json
        return next(each for each in analyses if each["policy_name"] == name)


def claims_in(report, key):
    return next((section.claims for section in report.sections if section.key == key), [])


def cited_in(report):
    return {quotation.session_id for quotation in report.quotations()}


def counts_in(table):
    """Sessions that mention each behaviour of the policy, and of its opponents."""
    return {row.behaviour: (row.own.sessions, row.opponents.sessions) for row in table.rows}
