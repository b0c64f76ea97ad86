"""Earlier formats, each brought to the next with its answers kept.

The module ``format_N`` takes a fitted state of format N and gives the tree of format N + 1, with
whatever the older one lacks filled in. Only the last tree is read by the schema, so no class
outside this folder knows that there were other formats.
"""
