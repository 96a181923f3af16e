"""The scanpath generator: its configuration, model, training, evaluation and cache."""
