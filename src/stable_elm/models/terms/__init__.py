"""Terms: what a model adds to its base, each for something that a smooth kernel cannot follow."""
