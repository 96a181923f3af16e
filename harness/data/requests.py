"""Requests for prepared data. Encoders and methods make them, and planning resolves them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class InputRequest:
    """The base of every request."""


@dataclass(frozen=True)
class EncoderRequest(InputRequest):
    """The files of a pretrained encoder."""

    name: str


@dataclass(frozen=True)
class VectorsRequest(InputRequest):
    """The word vectors in `file` that the task's words can use."""

    file: str


@dataclass(frozen=True)
class SynonymsRequest(InputRequest):
    """WordNet's synonyms of the words of the task's training set."""
