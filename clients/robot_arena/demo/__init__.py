"""Simulated policies and labs, which use an arena over its real protocols."""

from robot_arena.demo.simulation import run

__all__ = ["run"]
