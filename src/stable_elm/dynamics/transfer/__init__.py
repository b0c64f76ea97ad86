"""Transfer functions with dead times, fitted beside a model of the disturbance."""
