"""`harness tune`: hyperparameter search with Optuna on Ray Tune."""
