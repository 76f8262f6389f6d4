"""What the services share: settings, tables, events, storage, metrics and logs."""
