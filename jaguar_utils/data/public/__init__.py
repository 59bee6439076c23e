"""The public sets of real animals: where each comes from, how it is fetched, and how its labels are read."""
