"""Published boards and audit findings."""
