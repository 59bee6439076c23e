"""Draw spotted cats in scenes, where it is known what gives each one away."""
