from wsgiref.types import WSGIApplication

from robot_arena.core.settings import Settings


def create_app(api: WSGIApplication, settings: Settings) -> WSGIApplication:
    return api
