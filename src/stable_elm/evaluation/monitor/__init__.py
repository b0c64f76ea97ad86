"""Whether a model still fits a stream of rows: what is observed of it, and the sequential tests."""
