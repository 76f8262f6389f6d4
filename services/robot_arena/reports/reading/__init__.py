"""Finding behaviours in evaluators' feedback."""
