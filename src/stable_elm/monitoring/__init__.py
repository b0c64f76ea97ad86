"""Whether a model still fits a stream of rows: ``monitor``, its tests and its observers."""
