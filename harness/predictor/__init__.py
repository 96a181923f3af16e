"""The gaze predictor: a model of reading measures for any text."""
