"""Saving a whole arena to one file, and loading it into any kind of store."""
