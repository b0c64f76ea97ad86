"""Many models on the same folds, with tests of their differences."""
