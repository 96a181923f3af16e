"""The scanpath method: its settings, its training branch and its sources of paths."""
