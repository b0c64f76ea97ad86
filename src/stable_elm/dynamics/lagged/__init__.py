"""NARX models: a regressor on lagged outputs and inputs."""
