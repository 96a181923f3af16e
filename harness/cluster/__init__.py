"""Ray clusters: starting or joining one, resource requests, and running Ray Tune on it."""
