"""Matplotlib figures. Call the `plot_*` functions inside `style.apply_style()`."""
