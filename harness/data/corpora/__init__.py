"""Gaze corpora: the canonical `Corpus`, parsers of published corpora, and custom corpora."""
