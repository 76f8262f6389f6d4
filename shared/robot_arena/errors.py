"""The base of every error that a person can put right."""


class UserError(Exception):
    """Its message says what is wrong. `arena` shows it as one line, and exits with status 1."""
