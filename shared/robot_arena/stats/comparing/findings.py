"""Moved to `design`."""

from robot_arena.stats.comparing.design import Question as Question
