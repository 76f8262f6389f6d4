"""A lab that plays an experiment through the API, with the relay's records written for it."""

from sqlalchemy import select

from robot_arena.broker.tasks import CONSUMER as BROKER
from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.relay import Rollout
from robot_arena.core.database.tables.sessions import Session
from robot_arena.ranking.tasks import CONSUMER as RANKING
from tests.support.rows import drain

SCORES = {"oak": 1.0, "elm": 0.5, "ash": 0.0}


def request(names=SCORES, **values):
    policies = [{"name": name, "url": f"ws://127.0.0.1:9/{name}"} for name in names]
    tasks = [{"instruction": "stack"}, {"instruction": "open", "stages": ["reached", "opened"]}]
    return {"name": "Pick v3", "policies": policies, "tasks": tasks, "budget": 120, **values}


class Lab:
    def __init__(self, api, person=None, **values):
        self.api, self.person = api, person or api.account("north")
        self.request = request(**values)
        self.id = self.person.post("/experiments", self.request)["experiment_id"]
        self.path = f"/experiments/{self.id}"
        for entry in self.request["policies"]:
            if "url" in entry:
                self.set_health(entry["name"], fingerprint=entry.get("fingerprint"))
        self.settle()

    def set_health(self, name, **values):
        self.api.set_health(f"{self.id}/{name}", **values)

    def settle(self):
        drain(self.api.runtime, BROKER, RANKING)

    def get(self):
        self.settle()
        return self.person.get(self.path)

    def ask(self, person=None, status=None, **station):
        return (person or self.person).post(f"{self.path}/rounds", station, status)

    def names(self, round_):
        """Each label's policy, which only the database knows."""
        with self.api.runtime.database.read() as db:
            session = db.scalars(select(Session).filter_by(public_id=round_["session_id"])).one()
            return {e.label: e.version.title.rpartition("/")[2] for e in session.episodes}

    def relay_saw(self, round_, label, **values):
        with self.api.runtime.database.write() as db:
            session = db.scalars(select(Session).filter_by(public_id=round_["session_id"])).one()
            episode = session.episode(label)
            key = {"session_id": session.id, "label": label, "attempt": episode.attempt}
            seen = {"inferences": 3, "observed": True, **values}
            db.merge(Rollout(policy_id=episode.version.policy_id, **key, **seen))

    def score(self, round_, label, progress, person=None, **measures):
        if not self.request.get("manual"):
            self.relay_saw(round_, label)
        path = f"/sessions/{round_['session_id']}/episodes/{label}"
        (person or self.person).put(path, {"progress": progress, **measures})

    def finish(self, round_, scores=SCORES, person=None, note=""):
        for label, name in self.names(round_).items():
            if label not in round_["scored"]:
                self.score(round_, label, scores[name], person)
        path = f"/sessions/{round_['session_id']}/verdict"
        return (person or self.person).put(path, {"feedback": note})

    def play(self, rounds=1000, scores=SCORES):
        """Returns the rounds that it played."""
        played = []
        while len(played) < rounds and (round_ := self.ask()["round"]):
            self.finish(round_, scores)
            self.settle()
            played.append(round_)
        return played

    def policy(self, name):
        with self.api.runtime.database.read() as db:
            return db.scalars(select(Policy).filter_by(name=f"{self.id}/{name}")).one()
