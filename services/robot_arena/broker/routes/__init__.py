"""HTTP routes. Each module has a `blueprint`, which the app mounts."""
