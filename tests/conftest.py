import gc
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from hypothesis import settings
from sqlalchemy import Engine, event
from werkzeug.routing import Rule

from robot_arena.core.database.schema import migrate
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from tests.support import servers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
gc.set_threshold(10_000)

_WITH_PROCESSES = {"e2e", "deploy", "containers", "test_kills.py", "test_service.py"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        on_servers = backend == "servers" or {"postgres", "redis", "garage"} & {*item.fixturenames}
        if on_servers or {item.path.parent.name, item.path.name} & _WITH_PROCESSES:
            item.add_marker("slow")


def pytest_collection_finish():
    # Or every full collection walks all the imported libraries again.
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not (folder / "comparisons.csv").exists():
        pytest.skip("the paper's evaluations are not in ../shared/data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _own_environment():
    """Keep the developer's arena, cloud account and proxies out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("ARENA_", "OPENAI_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session", autouse=True)
def _routes_compiled_once():
    """Werkzeug compiles a function for each route of each app, a fifth of a usual test's time."""
    compile_builder, compiled = Rule._compile_builder, {}

    def cached(rule, append_unknown=True):
        if (key := (rule.rule, repr(rule.defaults), append_unknown)) not in compiled:
            compiled[key] = compile_builder(rule, append_unknown)
        return compiled[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Rule, "_compile_builder", cached)
        yield


@event.listens_for(Engine, "connect")
def _commit_without_waiting_for_the_disk(connection, _):
    """Only a power cut could tell, and these waits were a fifteenth of the tests' time."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


def _server_fixture(kind):
    @pytest.fixture(scope="session")
    def server():
        servers.require(*kind.programs)
        with kind() as running:
            yield running

    return server


postgres = _server_fixture(servers.Postgres)
redis = _server_fixture(servers.Redis)
garage = _server_fixture(servers.Garage)


@pytest.fixture(params=["embedded", "servers"])
def backend(request):
    """A test or module that needs only one can parametrize this name itself."""
    return request.param


@pytest.fixture
def stores(request, backend, tmp_path):
    """The settings of an empty arena's stores."""
    values = {"home": tmp_path / "arena"}
    if backend == "servers":
        for name in ("postgres", "redis", "garage"):
            values |= request.getfixturevalue(name).fresh()
    return values


def _migrated(**stores):
    database = Runtime.open(Settings(**stores)).database
    migrate(database)
    database.engine.dispose()


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    _migrated(home=(home := tmp_path_factory.mktemp("template")))
    return home / "arena.db"


@pytest.fixture(scope="session")
def postgres_template(postgres, tmp_path_factory):
    _migrated(home=tmp_path_factory.mktemp("template"), **(template := postgres.fresh()))
    return template["database_url"]


def _copy_template(request, settings):
    """Gives a new database its tables, much faster than the migrations would."""
    if settings.database_url:
        template = request.getfixturevalue("postgres_template")
        url = settings.database_url.get_secret_value()
        request.getfixturevalue("postgres").fill_if_empty(url, template)
    elif not (settings.home / "arena.db").exists():
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copy(request.getfixturevalue("sqlite_template"), settings.home)


@pytest.fixture
def open_runtime(request, stores):
    """Opens the test's arena, migrated, with the given settings."""
    opened = []

    def open_with(**values):
        arena = Settings(**stores | values)
        if not opened:
            _copy_template(request, arena)
        opened.append(Runtime.open(arena))
        migrate(opened[-1].database)
        return opened[-1]

    yield open_with
    for runtime in opened:
        runtime.database.engine.dispose()


@pytest.fixture
def runtime(open_runtime):
    return open_runtime()
