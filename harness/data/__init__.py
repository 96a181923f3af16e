"""Tasks, gaze corpora and word vectors, read from the data directory or simulated."""
