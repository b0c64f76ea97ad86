"""The state-space ELM: linear dynamics, with an ELM on a few directions of the state."""
