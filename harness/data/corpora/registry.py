"""The corpus registry: parsers of published corpora by name. Other directories are custom."""

from collections.abc import Callable
from pathlib import Path

from harness.data.corpora.celer import read_celer
from harness.data.corpora.corpus import Corpus
from harness.data.corpora.custom import is_custom_corpus, read_custom_corpus
from harness.data.corpora.dundee import read_dundee
from harness.data.corpora.geco import read_geco
from harness.data.corpora.meco import read_meco
from harness.data.corpora.onestop import read_onestop
from harness.data.corpora.provo import read_provo
from harness.data.corpora.ucl import read_ucl
from harness.data.files import NO_DATA_ADVICE
from harness.errors import InputError, format_suggestion

NATIVE_READERS: dict[str, Callable[[Path], Corpus]] = {
    "celer": read_celer,
    "dundee": read_dundee,
    "geco": read_geco,
    "meco": read_meco,
    "onestop": read_onestop,
    "provo": read_provo,
    "ucl": read_ucl,
}


def get_corpus_directory_name(name: str) -> str:
    """Return the directory name of corpus `name`. MECO's languages, such as `meco-ge`, use one."""
    return "meco" if name.startswith("meco-") else name


def list_corpus_names(data_directory: Path) -> list[str]:
    """Return the sorted corpus names in `data_directory`, raising `InputError` if it has none."""
    names = sorted(
        directory.name
        for directory in data_directory.glob("[!.]*/")
        if is_custom_corpus(directory)
        or (directory.name in NATIVE_READERS and any(directory.iterdir()))
    )
    if not names:
        raise InputError(
            f"Missing data: {data_directory} holds no gaze corpus. Download one with "
            f"`harness data fetch provo`, or import one with `harness data add`. {NO_DATA_ADVICE}"
        )
    return names


def read_corpus(data_directory: Path, name: str) -> Corpus:
    """Read corpus `name` from `data_directory`, raising `InputError` if missing or invalid."""
    directory = data_directory / name
    if is_custom_corpus(directory):
        return read_custom_corpus(directory)
    if name in NATIVE_READERS:
        return NATIVE_READERS[name](directory)
    if get_corpus_directory_name(name) == "meco":
        return read_meco(data_directory / "meco", name.removeprefix("meco-"))
    custom_names = (path.name for path in data_directory.glob("[!.]*/") if is_custom_corpus(path))
    suggestion = format_suggestion(name, {*custom_names, *NATIVE_READERS})
    raise InputError(
        f"Missing data: there is no corpus '{name}'. {suggestion} Use `harness data add`, "
        f"or put its measures.csv, or fixations.csv and texts.csv, in {directory}."
    )
