"""The data sets and encoders that planning a study reads, found without reading any of them."""

from dataclasses import dataclass

from harness.data.directory import DataDirectory, get_directory_name
from harness.data.requests import EncoderRequest, SynonymsRequest, VectorsRequest
from harness.gaze.requests import PathsRequest, ReadingTimesRequest, ViewRequest
from harness.gaze.surprisal_inputs import SurprisalRequest
from harness.scanpath.config import GeneratorRequest
from harness.study.cells import expand_grids
from harness.study.loader import LoadedStudy
from harness.study.plan import check_filters, list_candidate_grids


@dataclass(frozen=True)
class DataRequirements:
    directories: list[str]
    """Relative to the data directory, including custom corpora and tasks."""
    encoders: list[str]


def find_data_requirements(source: LoadedStudy, data: DataDirectory) -> DataRequirements:
    """Return the directories of `data` and the encoders that planning `source` reads.

    `--only` removes none, because the multiple testing correction needs every cell.
    """
    grids = list_candidate_grids(source, data)
    cells = expand_grids(grids)
    # Which corpora `auto` pools is known only once they are read.
    check_filters(cells, {axis: v for axis, v in source.only.items() if axis != "corpus"})
    names, encoders, corpora = [], [], []
    for cell in cells:
        names.append(cell.task)
        requests = cell.encoder.get_input_requests() | cell.method.get_input_requests()
        for request in requests.values():
            match request:
                case ViewRequest() | PathsRequest() | ReadingTimesRequest():
                    corpora += request.corpus.split("+")
                case GeneratorRequest():
                    corpora += request.paths.corpus.split("+")
                    encoders.append(request.encoder)
                case SurprisalRequest():
                    encoders.append(request.model)
                case EncoderRequest():
                    encoders.append(request.name)
                case VectorsRequest() if data.is_default_vectors(request.file):
                    names.append("glove")
                case SynonymsRequest():
                    names.append("wordnet")
    if "auto" in corpora:
        corpora = [name for name in corpora if name != "auto"] + data.list_corpus_names()
    directories = dict.fromkeys(map(get_directory_name, dict.fromkeys([*names, *corpora])))
    is_real = source.study.simulation is None
    return DataRequirements(list(directories) if is_real else [], list(dict.fromkeys(encoders)))
