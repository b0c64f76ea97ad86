"""Forecasts of series with a season or a trend."""
