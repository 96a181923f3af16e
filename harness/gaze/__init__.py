"""Gaze preprocessing: reading times, standardization, aggregation, binning and controls."""
