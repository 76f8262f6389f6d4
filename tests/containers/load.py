"""Sessions that go on in the background, and the proof that none of them was lost."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from benchmarks.fault_load import Evaluator
from tests.support.waiting import wait_for


def admit_policies(api, server_url):
    for name in ("alpha", "beta"):
        api.post("/policies", {"name": name, "url": f"{server_url}?{name}"})
        api.post(f"/policies/{name}/approve")
    wait_for(lambda: all(api.get(f"/policies/{name}")["in_pool"] for name in ("alpha", "beta")))


class Load:
    def __init__(self, api, evaluator=Evaluator):
        self.api, self.acknowledged, self._numbers = api, [], itertools.count()
        account = api.post("/accounts", {"email": "lab@example.org", "organization": "lab"})
        self.evaluator = evaluator([api.url], account)

    @contextlib.contextmanager
    def running(self):
        leaving = threading.Event()

        def play():
            while not leaving.wait(0.2):
                self.acknowledged.append(self.evaluator.run_session(next(self._numbers)))

        with ThreadPoolExecutor(1) as thread:
            self._playing = thread.submit(play)
            try:
                yield
            finally:
                leaving.set()
            self._playing.result()

    def wait_for_sessions(self, count):
        wanted = len(self.acknowledged) + count
        wait_for(lambda: len(self.acknowledged) >= wanted or self._playing.done(), 300)

    def assert_nothing_is_lost(self, imported=0):
        api, total = self.api, imported + len(self.acknowledged)
        wait_for(lambda: api.get("/leaderboard")["comparisons"] == total, 180)
        for result in self.acknowledged:
            path = f"/sessions/{result.session_id}"

            def videos(path=path):
                return [each for one in api.get(path)["episodes"] for each in one["videos"]]

            wait_for(lambda: [video["state"] for video in videos()] == ["ready"] * 2, 180)
            session = api.get(path)
            assert (session["status"], session["preference"]) == ("counted", result.preference)
            for video, sent in zip(videos(), result.videos, strict=True):
                original = api.http.get(f"/media/{video['id']}/original", follow_redirects=True)
                assert original.content == sent
        assert api.get("/parked-events")["items"] == []
