"""What a fit consumes: sources of rows, batches and targets."""
