"""AutoELM's first fit. `stages` names its steps, and no stored model needs any of it."""
