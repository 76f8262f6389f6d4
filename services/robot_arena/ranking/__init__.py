"""The worker that refits and audits the boards."""
