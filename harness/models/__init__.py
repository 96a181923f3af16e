"""Encoders and task heads. Only `config` can be imported without torch."""
