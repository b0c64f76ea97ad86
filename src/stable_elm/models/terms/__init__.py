"""What AutoELM adds to its kernel, each for something that a smooth kernel cannot follow."""
