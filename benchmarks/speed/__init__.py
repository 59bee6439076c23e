"""Speed and scale, with each peer measured beside us."""
