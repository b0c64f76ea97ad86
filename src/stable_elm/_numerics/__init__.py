"""Arrays in, arrays out: statistics, samples, the operations, and the pass over rows."""
