"""From what was learned of the rows to predictions and their uncertainty."""
