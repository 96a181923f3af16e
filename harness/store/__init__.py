"""Persistence of results: run records, the manifest and locking of an output directory."""
