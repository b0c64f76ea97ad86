"""Hidden layers: how their weights are drawn or selected, and the features that they give."""
