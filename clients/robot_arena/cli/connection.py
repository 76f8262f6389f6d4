from robot_arena.local.connection import connect

__all__ = ["connect"]
