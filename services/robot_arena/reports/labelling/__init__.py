"""A session's task category and the description of its scene."""
