from robot_arena.errors import UserError


class EvaluationError(UserError):
    """The client cannot go on. The text says what to fix."""
