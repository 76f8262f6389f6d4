from robot_arena.local.services import Service, run_service


def serve(name: Service) -> None:
    """Run one service, set up by the ARENA_* variables."""
    from robot_arena.core.settings import load_settings

    run_service(name, load_settings())
