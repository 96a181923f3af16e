"""Statistical comparison of external results, for `harness compare`."""
