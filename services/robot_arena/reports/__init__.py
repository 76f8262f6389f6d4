"""The worker that labels scenes and writes policy reports."""
