"""The broker in this process, with shortcuts for setting an arena up through its API."""

from itertools import count

from sqlalchemy import select

from robot_arena.broker.app import create_app
from robot_arena.broker.people.accounts import set_operator_token
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.relay import PolicyHealth, Rollout
from robot_arena.core.database.tables.sessions import Session

OPERATOR_TOKEN = "token_of_the_operator_in_tests"


class Caller:
    """Calls `/api/v1` with one secret. A call asserts success, or the `status` given."""

    def __init__(self, app, secret=None):
        self.app, self.secret = app, secret

    def send(self, method, path, body=None, **options):
        headers = {"Authorization": f"Bearer {self.secret}"} if self.secret else {}
        headers |= options.pop("headers", {})
        if body is not None:
            options["json"] = body
        return self.app.test_client().open(
            f"/api/v1{path}", method=method, headers=headers, **options
        )

    def call(self, method, path, body=None, status=None, **options):
        reply = self.send(method, path, body, **options)
        assert reply.status_code == status if status else reply.status_code < 300, reply.text
        return reply.json

    def get(self, path, status=None, **query):
        if isinstance(status, str):
            status, query["status"] = None, status
        return self.call("GET", path, status=status, query_string=query)

    def post(self, path, body=None, status=None):
        return self.call("POST", path, body or {}, status)

    def put(self, path, body=None, status=None, **options):
        return self.call("PUT", path, body, status, **options)


class Api:
    def __init__(self, runtime):
        self.runtime = runtime
        # One server is never drawn against itself.
        self._hosts = count(1)
        self.app = create_app(runtime)
        self.http = self.app.test_client()
        with runtime.database.write() as db:
            set_operator_token(db, OPERATOR_TOKEN)
        self.operator = Caller(self.app, OPERATOR_TOKEN)
        self.visitor = Caller(self.app)

    def account(self, name="evaluator", org="North Lab", **values):
        """A caller with the new account's token, and its `email` and `code`."""
        body = {"email": f"{name}@example.org", "organization": org, **values}
        made = self.operator.post("/accounts", body)
        person = Caller(self.app, made["token"])
        person.email, person.code = made["email"], made["code"]
        return person

    def policy(self, name, owner=None, approve=True, health=None, **values):
        """Registers a policy, and writes the health that the relay would. Nothing is contacted."""
        url = f"ws://127.0.0.{next(self._hosts)}:9"
        body = {"name": name, "url": url, "owner": owner and owner.email, **values}
        self.operator.post("/policies", body)
        if approve:
            self.operator.post(f"/policies/{name}/approve")
        self.set_health(name, **health or {})

    def set_health(self, name, **values):
        with self.runtime.database.write() as db:
            policy = db.scalars(select(Policy).filter_by(name=name)).one()
            values = {"healthy": True, "format_ok": True, "revision": policy.revision, **values}
            db.merge(PolicyHealth(policy_id=policy.id, **values))

    def row(self, session_id):
        """The session as stored, with its policies and episodes loaded."""
        with self.runtime.database.read() as db:
            row = db.scalars(select(Session).filter_by(public_id=session_id)).one()
            row.names = {episode.label: episode.version.title for episode in row.episodes}
            row.progress = {episode.label: episode.progress for episode in row.episodes}
            row.labels = [episode.label for episode in row.episodes if episode.reported_at]
            row.causes = {hold.kind for hold in row.holds}
            return row

    def relay_saw(self, session_id, labels="AB", **values):
        row = self.row(session_id)
        with self.runtime.database.write() as db:
            for label in labels:
                episode = row.episode(label)
                seen = {
                    "inferences": 3,
                    "observed": True,
                    "policy_id": episode.version.policy_id,
                    **values,
                }
                db.merge(Rollout(session_id=row.id, label=label, attempt=episode.attempt, **seen))

    def start(self, person, **values):
        return person.post("/sessions", {"instruction": "stack the cups", **values})["session_id"]

    def play(self, person, session_id, videos=()):
        """Both rollouts and both episodes, with `videos` as their left views."""
        self.relay_saw(session_id)
        for label, progress in (("A", 0.8), ("B", 0.3)):
            person.put(f"/sessions/{session_id}/episodes/{label}", {"progress": progress})
        for label, video in zip("AB", videos, strict=False):
            person.put(f"/sessions/{session_id}/episodes/{label}/files/left", data=video)

    def complete(self, person, preference="A", feedback="A was quicker", videos=(), **values):
        session_id = self.start(person, **values)
        self.play(person, session_id, videos)
        verdict = {"preference": preference, "feedback": feedback}
        person.put(f"/sessions/{session_id}/verdict", verdict)
        return session_id
