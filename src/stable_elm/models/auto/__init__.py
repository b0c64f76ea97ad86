"""AutoELM's first fit: StaELM's correlation kernel with a learned scale on every input, and terms.

`stages` names the steps. No stored model needs any of this, so it can change without a migration.
"""
