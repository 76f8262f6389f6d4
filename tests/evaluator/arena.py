"""A broker and a relay in the test's process, on real sockets, with two policies in the pool."""

import contextlib
import logging
import threading

from sqlalchemy import select
from werkzeug.serving import make_server

from robot_arena.broker import tasks
from robot_arena.core.database.tables.sessions import Episode, Session, Upload
from tests.relay.rig import Replica
from tests.support.api import Api
from tests.support.policy_servers import PolicyServer
from tests.support.rows import drain
from tests.support.waiting import free_port, wait_for

logging.getLogger("werkzeug").setLevel(logging.ERROR)


class Arena(contextlib.ExitStack):
    """`front(app, environ, start_response)` may be set to stand before the broker."""

    def __init__(self, open_runtime, **settings):
        super().__init__()
        settings = {"policy_networks": "127.0.0.1", "relay_port": free_port(), **settings}
        self.runtime = open_runtime(**settings)
        self.relay = Replica(self.runtime)
        self.callback(lambda: self.relay.stop())
        self.settings = settings | {"relay_url": f"ws://127.0.0.1:{self.relay.port}"}
        self.api = Api(open_runtime(**self.settings))
        self.front, self.requests, self.policies = None, [], {}
        server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self.callback(server.shutdown)
        self.url = f"http://127.0.0.1:{server.port}"

    def _answer(self, environ, start_response):
        self.requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"]))
        if self.front:
            return self.front(self.api.app, environ, start_response)
        return self.api.app(environ, start_response)

    def admit(self, *names, approve=True, values=None, **options):
        operator = self.api.operator
        for name in names:
            self.policies[name] = server = self.enter_context(PolicyServer(**options))
            operator.post("/policies", {"name": name, "url": server.url, **(values or {})})
            if approve:
                operator.post(f"/policies/{name}/approve")
        for name in names:
            wait_for(lambda name=name: operator.get(f"/policies/{name}")["server"]["format_ok"])
            self.policies[name].observations.clear()
            self.policies[name].resets.clear()

    def work(self):
        drain(self.runtime, tasks.CONSUMER)

    def sessions(self):
        with self.runtime.database.read() as db:
            ids = db.scalars(select(Session.public_id).order_by(Session.id)).all()
        return [self.api.row(public_id) for public_id in ids]

    def policy_at(self, label):
        return self.policies[self.sessions()[-1].names[label]]

    def files(self, session):
        """The content of each file that the arena holds, under names such as `A/left`."""
        current = (
            select(Episode.label, Upload.kind, Upload.key).join(Upload).where(~Upload.replaced)
        )
        with self.runtime.database.read() as db:
            rows = db.execute(current.where(Episode.session_id == session.id)).all()
        return {f"{a}/{kind}": b"".join(self.runtime.objects.read(key)) for a, kind, key in rows}


def kept_files(folder, session):
    paths = (folder / "sent" / session.public_id).glob("[AB]/*")
    return {f"{path.parent.name}/{path.stem}": path.read_bytes() for path in paths}
