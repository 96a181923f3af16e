"""Training speed against peer implementations. Usage: `python -m benchmarks.speed --help`."""
