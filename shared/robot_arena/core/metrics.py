"""Each service's private port: `/metrics` for Prometheus and `/healthz` for liveness."""

import os
import socket
import threading
from collections.abc import Callable, Iterable
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import REGISTRY, CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.multiprocess import MultiProcessCollector

from robot_arena.core.settings import Settings


class _Ipv6Server(ThreadingWSGIServer):
    address_family = socket.AF_INET6


class _Quiet(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def serve_metrics(settings: Settings, problem: Callable[[], str | None] = lambda: None) -> None:
    """Serve from a daemon thread. `problem` says why the process should be restarted, if so."""

    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/healthz":
            found = problem()
            status = "503 Service Unavailable" if found else "200 OK"
            start_response(status, [("Content-Type", "text/plain")])
            return [(found or "ok").encode()]
        body: Iterable[bytes] = make_wsgi_app(_registry())(environ, start_response)
        return body

    host = settings.metrics_host or settings.host
    kind = _Ipv6Server if ":" in host else ThreadingWSGIServer
    try:
        server = make_server(host, settings.metrics_port, app, kind, _Quiet)
    except OSError as error:
        raise OSError(
            f"cannot serve metrics on {host}, port {settings.metrics_port} ({error.strerror}); "
            "each service on a machine needs its own ARENA_METRICS_PORT"
        ) from None
    # A forked gunicorn worker that outlived its parent would otherwise keep the port.
    os.register_at_fork(after_in_child=server.socket.close)
    threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()


def _registry() -> CollectorRegistry:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return REGISTRY
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return registry
