"""Experiment tracking in MLflow, and its UI."""
