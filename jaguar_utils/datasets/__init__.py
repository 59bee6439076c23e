"""Where the known sets of photos come from: Kaggle, the hub, the public sets and the simulator."""
