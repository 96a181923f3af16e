"""The extension points of two research axes: `measure` and `view`.

They import nothing else of the harness, so studies, the analysis and the reports all read them.
"""
