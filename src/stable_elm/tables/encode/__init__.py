"""From frames and arrays to numbers."""
