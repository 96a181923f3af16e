"""Reading and validating the score tables of `harness compare`."""
