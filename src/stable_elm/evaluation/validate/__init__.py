"""How well a table model does on rows that it has not seen: folds, scores and cautions."""
