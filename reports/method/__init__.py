"""The parts of the Method section. Each describes only what a study used."""
