"""Kernels on the hidden outputs, and the features that stand in for a kernel among many rows."""
