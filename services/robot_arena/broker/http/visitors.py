"""Keeping visitors from delaying evaluators and operators.

Every request has a thread of its own, so a slow reader holds nothing that others need. Visitors
may hold only some of those threads, and take turns to compute.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from threading import Lock, Semaphore
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError
from werkzeug import Request, Response
from werkzeug.wsgi import ClosingIterator

from robot_arena.core.database.tables.people import Account, Credential
from robot_arena.core.runtime import Runtime
from robot_arena.core.secrets import digest
from robot_arena.wire.api.base import ErrorReply, Problem

# Requests under way in one process.
THREADS, FOR_VISITORS, FOR_ONE_ADDRESS = 512, 256, 64
_MOST_COOKIES = 50


class VisitorLimits:
    """WSGI middleware. `exempt` holds the paths of the probes and the official client."""

    def __init__(self, app: WSGIApplication, runtime: Runtime, exempt: Collection[str]) -> None:
        self._app, self._database, self._exempt = app, runtime.database, exempt
        self._turns = Semaphore(max(runtime.settings.broker_threads // 4, 1))
        self._under_way: Counter[str] = Counter()
        self._guard = Lock()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ, populate_request=False, shallow=True)
        if request.path in self._exempt or not self._is_visitor(request):
            return self._app(environ, start_response)
        if not self._enter(address := request.remote_addr or ""):
            return _too_many()(environ, start_response)
        # The others wait for a request's body or for the object store, and compute little.
        computes = request.method in ("GET", "HEAD") and "/media/" not in request.path
        turn = self._turns if computes else nullcontext()
        try:
            with turn:
                body = ClosingIterator(self._app(environ, start_response))
        except BaseException:
            self._leave(address)
            raise
        return ClosingIterator(_in_turns(body, turn), [lambda: self._leave(address), body.close])

    def _is_visitor(self, request: Request) -> bool:
        secret = request.headers.get("Authorization", "").partition(" ")[2].strip()
        if secret and request.method not in ("GET", "HEAD") and request.path.startswith("/api/"):
            # A session's hot path. The route refuses a wrong secret before it does any work.
            return False
        offered = [each for each in (secret, *request.cookies.values()) if each][:_MOST_COOKIES]
        if not offered:
            return True
        holder = (
            select(Account.id)
            .join(Credential, Credential.account_id == Account.id)
            .where(Credential.digest.in_(map(digest, offered)), Credential.revoked_at.is_(None))
            .where(Account.evaluator | Account.operator)
        )
        try:
            with self._database.read() as db:
                return db.scalar(holder) is None
        except SQLAlchemyError:
            return True

    def _enter(self, address: str) -> bool:
        with self._guard:
            counts = self._under_way
            if counts[address] >= FOR_ONE_ADDRESS or counts.total() >= FOR_VISITORS:
                return False
            counts[address] += 1
            return True

    def _leave(self, address: str) -> None:
        with self._guard:
            self._under_way -= Counter([address])


def _in_turns(body: Iterator[bytes], turn: AbstractContextManager[object]) -> Iterator[bytes]:
    """Holds the turn while a piece is made, and not while it is sent."""
    while True:
        with turn:
            piece = next(body, None)
        if piece is None:
            return
        yield piece


def _too_many() -> Response:
    problem = Problem(code="too_many_requests", message="too many visitors' requests are under way")
    body = ErrorReply(error=problem).model_dump_json()
    return Response(body, 429, {"Retry-After": "2"}, mimetype="application/json")
