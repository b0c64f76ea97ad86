"""What is checked of the values in every batch, before any family learns it."""
