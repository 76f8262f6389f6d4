import pytest

from tests.support.api import Api


@pytest.fixture
def open_api(open_runtime):
    """An arena with these settings, and with approved policies that belong to nobody's lab."""

    def open_with(policies=("alpha", "beta"), **settings):
        api = Api(open_runtime(**settings))
        for name in policies:
            api.policy(name, baseline=True)
        return api

    return open_with


@pytest.fixture
def api(open_api):
    return open_api()


@pytest.fixture
def person(api):
    return api.account()
