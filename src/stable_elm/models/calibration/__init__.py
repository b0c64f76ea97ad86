"""From held-out errors to intervals and probabilities that hold."""
