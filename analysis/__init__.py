"""Statistical analysis: metrics, significance tests, effect sizes and power."""
