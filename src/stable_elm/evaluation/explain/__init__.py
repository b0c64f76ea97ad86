"""What drives a model's predictions: Shapley values for a row, and Sobol indices for a region."""
