"""A model turns pictures into features, and features into scores. `registry.py` lists those that have a name."""
