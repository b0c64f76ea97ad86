"""Questions to a fitted model: the best inputs, the next experiments, and the reasons."""
