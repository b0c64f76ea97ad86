"""A plant's records: their time stamps, their gaps, and the samples to hold out."""
