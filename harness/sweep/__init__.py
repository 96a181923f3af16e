"""Sweeps: scheduling and executing a plan on Ray Tune, and storing the results."""
