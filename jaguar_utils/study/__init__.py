"""A study's settings, its YAML file, and the built-in studies."""
