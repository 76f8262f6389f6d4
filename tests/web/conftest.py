import pytest
from jinja2 import FileSystemBytecodeCache

from tests.web.rig import Site


@pytest.fixture
def backend():
    """The site reaches no store itself."""
    return "embedded"


@pytest.fixture(scope="session")
def compiled_templates(tmp_path_factory):
    return FileSystemBytecodeCache(str(tmp_path_factory.mktemp("templates")))


@pytest.fixture
def open_site(open_runtime, compiled_templates):
    def open_with(**settings):
        site = Site(open_runtime(**{"min_comparisons": 2, "conflict_rule": "off"} | settings))
        site.flask.jinja_env.bytecode_cache = compiled_templates
        return site

    return open_with


@pytest.fixture
def site(open_site):
    return open_site()


@pytest.fixture
def judge(site):
    """An evaluator, who also owns the two policies in the pool."""
    person = site.api.account()
    for name in ("alpha", "beta"):
        site.api.policy(name, person)
    return person
