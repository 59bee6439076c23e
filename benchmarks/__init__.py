"""Programs that measure the project. Each says how it is run."""
