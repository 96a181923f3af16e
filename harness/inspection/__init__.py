"""Data set inventory and summary statistics, for `harness data list` and `data show`."""
