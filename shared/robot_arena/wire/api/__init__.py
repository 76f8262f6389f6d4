"""The request and reply models of `/api/v1`, a file for each group of routes."""
