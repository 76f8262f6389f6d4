import pytest

from tests.ranking.rig import Arena


@pytest.fixture
def open_arena(open_runtime):
    return lambda **settings: Arena(open_runtime(**{"min_comparisons": 10, **settings}))


@pytest.fixture
def arena(open_arena):
    return open_arena()
