"""The evaluation client. A robot adapter needs only the names here."""

from robot_arena.evaluator.robot import Observation, Robot

__all__ = ["Observation", "Robot"]
