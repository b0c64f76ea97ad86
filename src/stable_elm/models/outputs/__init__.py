"""Output maps: what lies between the numbers that a read-out learns and the user's targets."""
