"""Simulated policies and labs, which use an arena over its real protocols."""
