"""Models that match local features between two pictures."""
