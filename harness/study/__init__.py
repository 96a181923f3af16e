"""Study files, and their expansion into distinct runs."""
