"""`harness cluster check`: offline validation of a Ray cluster configuration for AWS."""
