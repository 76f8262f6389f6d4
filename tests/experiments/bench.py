"""An experiment's file, a light robot and its policies, before a broker and a real relay."""

import time

import yaml
from sqlalchemy import select

from robot_arena.broker.tasks import CONSUMER as BROKER
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.evaluator.driver import Driver
from robot_arena.experiments.access import Access
from robot_arena.experiments.checkpoints import loading
from robot_arena.experiments.file import read_experiment
from robot_arena.experiments.running import Options, Run
from robot_arena.experiments.series import next_challenge, with_fingerprints
from robot_arena.ranking.tasks import CONSUMER as RANKING
from robot_arena.wire.client import ArenaClient
from tests.evaluator.stand_ins import Person
from tests.evaluator.test_rollouts import GREETING, Slider
from tests.support.api import OPERATOR_TOKEN
from tests.support.policy_servers import PolicyServer
from tests.support.rows import drain

SCORES = {"oak": 1.0, "elm": 0.25}


class Simulator(Slider):
    """A policy scores the position that it asks for."""

    def __init__(self, cameras=()):
        super().__init__()

    def set_scene(self, task, seed):
        self.calls.append((task, seed))

    def progress(self):
        return float(self.position[0])


def run_file(path, access, person, **options):
    file = read_experiment(path)
    if file.series:
        file = next_challenge(with_fingerprints(file), access.series(file.series))
    with loading(file.sources) as loaded:
        return Run(file, access, person, loaded, Options(**options)).play()


class Bench:
    def __init__(self, arena, folder):
        self.arena, self.path, self.token = arena, folder / "pick.yaml", OPERATOR_TOKEN
        self.person, self.robot = Person(), Simulator()
        self.person.on_wait = self.work
        self.servers = {name: self.serve(name) for name in SCORES}
        self.write()

    def serve(self, name, port=0):
        greeting, reply = GREETING | {"fingerprint": name}, {"actions": [[SCORES[name], 0]]}
        return self.arena.enter_context(PolicyServer(greeting=greeting, reply=reply, port=port))

    def write(self, **keys):
        usual = {
            "station": {"robot": "tests.experiments.bench:Simulator", "max_steps": 2},
            "policies": {name: server.url for name, server in self.servers.items()},
            "tasks": ["stack"],
            "budget": 4,
        }
        self.path.write_text(yaml.safe_dump(usual | keys))

    def work(self):
        drain(self.arena.runtime, BROKER, RANKING)
        time.sleep(0.02)

    def work_before_requests(self):
        """For a client that does not call `work` as it waits."""

        def front(app, environ, start_response):
            drain(self.arena.runtime, BROKER, RANKING)
            return app(environ, start_response)

        self.arena.front = front

    def run(self, url=None, **options):
        access = Access.of(ArenaClient(url or self.arena.url, self.token))
        options = {"load_driver": lambda _: Driver.of(self.robot)} | options
        return run_file(self.path, access, self.person, **options)

    def episodes(self):
        """Each attempt's session, label, policy, progress and reason for being run again."""
        rows = select(Episode).order_by(Episode.session_id, Episode.label, Episode.attempt)
        with self.arena.runtime.database.read() as db:
            return [
                (e.session_id, e.label, e.version.title.split("/")[-1], e.progress, e.cut_reason)
                for e in db.scalars(rows)
            ]

    def name_of(self, label):
        return next(row[2] for row in reversed(self.episodes()) if row[1] == label)

    def statuses(self):
        with self.arena.runtime.database.read() as db:
            return db.scalars(select(Session.status).order_by(Session.id)).all()

    def pending(self):
        return list(self.path.with_name("pick-sessions").glob("pending/*"))
