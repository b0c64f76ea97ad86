"""Where a model has seen data: each column's range, how columns move, and how they go together."""
