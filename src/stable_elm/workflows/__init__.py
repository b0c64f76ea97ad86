"""Whole jobs, from a file or a table to a result. The command line only calls these."""
