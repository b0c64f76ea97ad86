"""Soft sensors: fast measurements, averaged over windows, predict a slow one."""
