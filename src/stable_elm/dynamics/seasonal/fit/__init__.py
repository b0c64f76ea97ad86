"""The first fit of a seasonal model: its season and its members."""
