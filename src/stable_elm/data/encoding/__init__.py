"""Turning a table's columns into numbers, the same way in a fit and ever after."""
