class EvaluationError(Exception):
    """The client cannot go on. The text says what to fix."""
