"""The format of a fitted state, entry by entry.

The names on the left are the format. It holds every number that shapes an answer, each part
once, and nothing that can be derived.
"""
