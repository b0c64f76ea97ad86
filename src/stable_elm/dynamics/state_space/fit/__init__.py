"""The first fit of a state-space ELM: many starts, a race among them, and the finish."""
