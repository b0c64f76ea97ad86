"""The first fit of a NARX model: its lags, its weight scale and its penalty."""
