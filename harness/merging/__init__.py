"""Merging the outputs of several sweeps of one study."""
