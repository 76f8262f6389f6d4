"""A small arena of this schema, kept so that every later release must open it.

`python -m tests.support.fixture_arena` writes `tests/fixtures/schema-REVISION/`. Run it with each
new migration, and leave the folders of released schemas as they are.
"""

import gzip
import importlib
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import fields
from datetime import timedelta
from pathlib import Path

from sqlalchemy import select

from robot_arena.core.backup.saving import save
from robot_arena.core.clock import now
from robot_arena.core.database.schema import latest_revision, migrate
from robot_arena.core.database.tables.boards import BoardRequest
from robot_arena.core.database.tables.policies import Policy, PolicyVersion
from robot_arena.core.database.tables.relay import CheckSchedule, PolicyUse
from robot_arena.core.database.tables.reports import (
    Mention,
    ModelDay,
    ModelJob,
    ModelReply,
    Reading,
)
from robot_arena.core.database.tables.sessions import Episode, Upload
from robot_arena.core.events.kinds import CONSUMERS
from robot_arena.core.events.outbox import announce
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from tests.experiments.lab import Lab
from tests.support.api import Api
from tests.support.platforms import ARM_FILE
from tests.support.rows import drain
from tests.support.videos import mp4

FIXTURES = Path(__file__).parents[1] / "fixtures"


def consumers():
    return [importlib.import_module(f"robot_arena.{name}.tasks").CONSUMER for name in CONSUMERS]


def settle(runtime):
    drain(runtime, *consumers())
    for consumer in consumers():
        for chore in consumer.chores:
            chore.run(runtime)
    drain(runtime, *consumers())


def populate(runtime):
    """Something of everything, through the API and the workers."""
    api = Api(runtime)
    north, south = api.account("north"), api.account("south", "Süd Lab")
    owner = api.account("owner", "Makers")
    for name in ("alpha", "beta", "gamma"):
        api.policy(name, owner)
    api.operator.put("/platforms/arm", ARM_FILE)
    api.operator.post("/organizations", {"name": "Northern Laboratory"})
    merge = {"alias": "North Lab", "organization": "Northern Laboratory"}
    api.operator.post("/organizations/aliases", merge)
    api.operator.post("/organizations/relations", {"organization": "North Lab", "other": "Süd Lab"})

    first = api.complete(north, videos=[mp4(1), b"not a video"])
    api.judge, api.first = north, first
    for number in range(12):
        api.complete((north, south)[number % 2], ("A", "B", "TIE")[number % 3])
    api.complete(south, videos=[mp4(1)], feedback='A said "ça va"\nand B did not \N{ROBOT FACE}')
    south.post(f"/sessions/{api.start(south)}/abandonment")
    settle(runtime)
    api.operator.post("/voids", {"session_id": api.complete(north), "reason": "a rehearsal"})
    api.operator.post("/dry-runs", {"void": {"evaluator": south.email}})
    settle(runtime)
    api.play(south, open_session := api.start(south))
    south.put(f"/sessions/{open_session}/episodes/A/files/trajectory", data=b"never opened")
    return api


def _add_passing_rows(db):
    """What only a running relay or a model would write."""
    policy_id = db.scalar(select(Policy.id))
    db.add(CheckSchedule(policy_id=policy_id, revision=1))
    db.add(PolicyUse(policy_id=policy_id, replica="relay", until=now() + timedelta(seconds=10)))
    db.add(ModelDay(day=now().date(), tokens=100))
    db.add(ModelReply(key="0" * 64, reply={}))
    session_id = db.scalar(select(Episode.session_id).order_by(Episode.session_id.desc()))
    db.add(Reading(session_id=session_id, model="m", scheme="0" * 16, read_by="m"))
    db.add(Mention(session_id=session_id, label="A", behaviour="froze", sentence="A froze."))
    db.add(ModelJob(kind="label.due", subject_id=session_id))


def _queue_every_kind_of_event(db):
    upload_id, session_id = db.execute(select(Upload.id, Episode.session_id).join(Episode)).first()
    values = {
        "account_id": 1,
        "experiment_id": 1,
        "policy_id": db.scalar(select(Policy.id)),
        "version_id": db.scalar(select(PolicyVersion.id)),
        "request_id": db.scalar(select(BoardRequest.id)),
        "session_id": session_id,
        "upload_id": upload_id,
        "label": "A",
    }
    for kind in dict.fromkeys(kind for consumer in consumers() for kind in consumer.handlers):
        names = [field.name for field in fields(kind) if field.name in values]
        announce(db, kind(**{name: values[name] for name in names}))


def main():
    (folder := FIXTURES / f"schema-{latest_revision()}").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        # No store from the environment: this must never touch a real arena.
        runtime = Runtime.open(Settings.model_construct(home=Path(home)))
        migrate(runtime.database)
        api = populate(runtime)
        Lab(api, api.judge).play(2)
        api.complete(api.judge, videos=[mp4(2)])
        with runtime.database.write() as db:
            _add_passing_rows(db)
            _queue_every_kind_of_event(db)
        with (folder / "backup.zip").open("wb") as file:
            manifest = save(runtime, file)
        with closing(sqlite3.connect(Path(home, "arena.db"))) as database:
            database.execute("VACUUM INTO ?", [str(copy := Path(home, "copy.db"))])
        (folder / "arena.db.gz").write_bytes(gzip.compress(copy.read_bytes(), mtime=0))
    empty = [name for name, table in manifest.tables.items() if not table.rows]
    print(f"Wrote {folder}. Tables with no rows: {', '.join(empty) or 'none'}.")


if __name__ == "__main__":
    main()
