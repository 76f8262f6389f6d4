"""The worker that checks videos and makes them streamable."""
