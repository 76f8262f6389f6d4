"""The running app's wiring, for routes."""

from flask import current_app

from robot_arena.core.runtime import Runtime


def runtime() -> Runtime:
    wired: Runtime = current_app.extensions["arena"]
    return wired
