"""What every family shares: the fit sequence, the two tasks, and the common parameters."""
