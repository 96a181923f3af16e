"""Readers of CSV, TSV, Excel and Parquet files as tables of strings."""
