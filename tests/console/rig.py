"""A console on loopback with its sessions' thread, a robot to run, and a network that fails."""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np

from robot_arena.evaluator import Observation
from robot_arena.evaluator.console import SessionView
from robot_arena.evaluator.web.opening import web_console
from tests.evaluator.stand_ins import Robot
from tests.support.videos import table

PATIENCE = 90


def session(**values):
    return SimpleNamespace(view=lambda: SessionView("one", "wave", **values))


class Desk(contextlib.ExitStack):
    def __init__(self, lan=False, port=0):
        super().__init__()
        self.told, self._interrupted = [], False
        self._thread = ThreadPoolExecutor(1)
        self.console = self.enter_context(
            web_console(self.told.append, self._heed, lan=lan, port=port)
        )
        self.url = next(line for line in self.told if "this computer:" in line).split()[-1]
        self.callback(self._interrupt)

    def run(self, work, *arguments, **options):
        return self._thread.submit(work, *arguments, **options)

    def _interrupt(self):
        self._interrupted = True
        self._thread.shutdown()

    def _heed(self):
        if self._interrupted:
            raise KeyboardInterrupt


class TableRobot(Robot):
    """Each rollout pushes the cup aside, and only the person puts it back."""

    real_time, cup = True, 100

    def observe(self):
        images = {"left": table(self.cup), "wrist": np.full((48, 64, 3), 90, np.uint8)}
        return Observation(images=images, **self.state())

    def act(self, action):
        super().act(action)
        self.cup = 160


class Network(contextlib.ExitStack):
    """Passes TCP on to the console. `url` is the console's link through it."""

    def __init__(self, url):
        super().__init__()
        self._port, self._sockets, self._flowing = urlsplit(url).port, [], threading.Event()
        self._down = False
        self._flowing.set()
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.callback(self._end, self._listener)
        self.callback(self._drop)
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def down(self):
        self._down = True
        self._drop()
        yield
        self._down = False

    @contextlib.contextmanager
    def stalled(self):
        """Nothing is closed, and everything arrives afterwards."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def _drop(self):
        while self._sockets:
            self._end(self._sockets.pop())

    def _end(self, each):
        with contextlib.suppress(OSError), each:
            each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [near, far]
                if self._down:
                    self._drop()
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                self._flowing.wait()
                target.sendall(data)
            self._flowing.wait()
            target.shutdown(socket.SHUT_WR)
