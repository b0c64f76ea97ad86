"""Deployment: a recorded prediction printed as ONNX or C, and distillation."""
