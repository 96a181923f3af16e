"""Report generation: figures, tables and the PDF. Statistics are computed in `analysis`."""
