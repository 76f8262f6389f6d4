from robot_arena.cli.connection import settings_from_environment
from robot_arena.cli.output import new_app
from robot_arena.local.services import Service, run_service

app = new_app()


@app.command()
def serve(name: Service) -> None:
    """Run one service, set up by the ARENA_* variables."""
    run_service(name, settings_from_environment())
