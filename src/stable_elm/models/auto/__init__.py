"""AutoELM: StaELM's correlation kernel with a learned scale on every input.

The modules here are all that a stored model runs. `fit` is how one is first made.
"""
