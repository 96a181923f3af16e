"""Labeled tasks and their file readers."""
