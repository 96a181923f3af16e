"""`harness data add`: importing a user's corpus or task into the data directory."""
