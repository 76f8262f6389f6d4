from tests.robots.conftest import lerobot044, lerobot_python  # noqa: F401
