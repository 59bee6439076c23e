"""From a user's files to one checked table of photos."""
