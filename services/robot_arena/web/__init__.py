"""The web site, a client of the broker's API."""
