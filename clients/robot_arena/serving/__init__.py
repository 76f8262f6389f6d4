"""Serving a policy from a source: a LeRobot checkpoint, a function or a GR00T server."""
