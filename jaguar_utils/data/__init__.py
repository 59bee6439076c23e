"""From a user's files to checked photos, masks and labels; and the simulator, which draws them."""
