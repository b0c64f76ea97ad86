"""The first fit of transfer functions: their delays, orders and curves."""
