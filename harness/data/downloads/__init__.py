"""Published data sets: their licenses, URLs and download."""
