"""A module for each part of the site, with its templates under the same name."""
