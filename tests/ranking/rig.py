"""An arena in this process, with a ranking worker that runs when the test says."""

import json
import shlex
from contextlib import chdir

import pytest
from sqlalchemy import func, select
from typer.testing import CliRunner

from benchmarks.population import populate
from robot_arena.cli.main import app
from robot_arena.core.clock import now
from robot_arena.core.database.tables.ranking import Review
from robot_arena.core.events.kinds import SessionCounted
from robot_arena.core.events.outbox import announce
from robot_arena.ranking.review import review_boards
from robot_arena.ranking.tasks import CONSUMER
from tests.support import rows
from tests.support.api import Api

RANKED = ("method", "comparisons", "warnings", "policies")

embedded_only = pytest.mark.parametrize("backend", ["embedded"])


class Arena(Api):
    def fill(self, sessions=200, **values):
        populate(self.runtime, sessions, **{"policies": 4, "organizations": 3, **values})
        self.work()
        return self

    def add(self, *results, org="North Lab", **values):
        """Each result is (A, B, preference). Returns the sessions' public ids."""
        with self.runtime.database.write() as db:
            person = rows.account(db, f"{len(org)}{org[:3]}@example.org".lower(), org)
            added = [rows.session(db, *result, evaluator=person, **values) for result in results]
            announce(db, *(SessionCounted(row.id) for row in added))
            return [row.public_id for row in added]

    def work(self):
        rows.drain(self.runtime, CONSUMER)

    def review(self):
        """At once, without the rest that follows a slow review."""
        with self.runtime.database.write() as db:
            for review in db.scalars(select(Review)):
                review.claimed_until = now()
        review_boards(self.runtime)

    def board(self, **query):
        return self.visitor.get("/leaderboard", 200, **query)

    def filtered(self, **query):
        self.visitor.get("/leaderboard", **query)
        self.work()
        return self.board(**query)

    def void(self, **scope):
        made = self.operator.post("/voids", {"reason": "under review", **scope})
        self.work()
        return made["id"]

    def restore(self, void_id):
        self.operator.post(f"/voids/{void_id}/restoration", {"reason": "cleared"})
        self.work()

    def count(self, table):
        with self.runtime.database.read() as db:
            return db.scalar(select(func.count()).select_from(table))

    def recompute(self, board, folder):
        """What the board's command prints, given the download under the name that it came with."""
        with self.http.get(board["input_url"]) as reply:
            name = reply.headers["Content-Disposition"].partition("filename=")[2]
            (folder / name).write_bytes(reply.data)
        with chdir(folder):
            return run(*shlex.split(board["command"])[1:])


def ranked(board):
    return {name: board[name] for name in RANKED}


def run(*arguments):
    done = CliRunner().invoke(
        app, [*map(str, arguments), "--format", "json"], catch_exceptions=False
    )
    # `read_as` describes the file, which an arena's own answer does not have.
    return {key: value for key, value in json.loads(done.stdout).items() if key != "read_as"}
