"""Showing a refused form again."""

from typing import Any

from flask import current_app, g, url_for
from flask.typing import ResponseReturnValue

from robot_arena.web import api


def shown_again(refusal: api.Refused, endpoint: str, **arguments: Any) -> ResponseReturnValue:
    """The page that holds the form, with the refusal. One that is not about the input is raised."""
    if not refusal.about_input:
        raise refusal
    # The form was sent to another address, which the page's links must not build on.
    g.page_path = url_for(endpoint, **arguments)
    page = current_app.view_functions[endpoint](**arguments, problem=refusal)
    assert isinstance(page, str)
    return page, refusal.status
