"""The station. A robot's class needs only the names here, which load under Python 3.7 too."""

from robot_arena.robots.interface import Abilities, Observation, Robot

__all__ = ["Abilities", "Observation", "Robot"]
