"""The first fit of a soft sensor: its windows and its regressor."""
