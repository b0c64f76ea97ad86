"""Dynamic models. Each kind is a step and a state, from which all its answers derive."""
