"""Registry of published data sets, keyed by their directory name in a data directory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class RemoteFile:
    name: str
    """The path in the data set's directory, and on a mirror."""
    url: str
    checksum: str | None = None
    """As published, in the form `sha256:DIGEST` or `md5:DIGEST`."""
    examples: int | None = None
    """The expected sentence or row count, if no checksum is published."""
    members: tuple[str, ...] = ()
    """The files to keep from a zip archive, which is then deleted."""
    hub_split: tuple[str, str] | None = None
    """The configuration and split, if `url` is a repository that `datasets` loads."""
    byte_count: int | None = None
    """The expected size of a zip archive with no published checksum. Reading verifies its CRC."""


@dataclass(frozen=True)
class Source:
    title: str
    kind: Literal["corpus", "task", "vectors", "synonyms"]
    terms: str
    citation: str
    layout: str
    """A description of the files that its directory must contain."""
    download_instructions: str
    """A sentence on where to download it manually, or to apply for it."""
    required_patterns: tuple[str, ...]
    """Glob patterns that a complete directory matches, at any depth."""
    files: tuple[RemoteFile, ...] = ()
    size_warning: str = ""
    """A description of its size, if it is large."""

    @property
    def is_open(self) -> bool:
        return bool(self.files)

    def is_downloaded_in(self, directory: Path) -> bool:
        """Return whether `directory` has every file that a download produces."""
        names = (name for file in self.files for name in file.members or [file.name])
        return self.is_open and all((directory / name).is_file() for name in names)

    def is_complete_in(self, directory: Path) -> bool:
        """Return whether `directory` matches every required pattern."""
        return all(any(directory.rglob(pattern)) for pattern in self.required_patterns)

    def format_instructions(self, directory: Path) -> str:
        return f"put {self.layout} in {directory}. {self.download_instructions}"


DEFAULT_CORPORA = ("geco", "provo", "ucl")
"""`corpus: all` in a data directory with no corpus: English, open and of moderate size."""
GLOVE_FILE = "glove.6B.50d.txt"

_OSF = "https://osf.io/download"
_GECO = "https://expsy.ugent.be/downloads/geco/files"
_UD = "https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/r2.1"
_CONLL = "https://www.clips.uantwerpen.be/conll2000/chunking"
_GLOVE = "https://nlp.stanford.edu/data/glove.6B.zip"
_WORDNET = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip"
_PROVO_WORDS = "Provo_Corpus-Eyetracking_Data.csv"
_PROVO_FIXATIONS = "Provo_Corpus-Additional_Eyetracking_Data-Fixation_Report.csv"
GLUE_SIZES = {
    "MNLI": (392_702, 9_815),
    "QQP": (363_846, 40_430),
    "QNLI": (104_743, 5_463),
    "SST-2": (67_349, 872),
    "CoLA": (8_551, 1_043),
    "STS-B": (5_749, 1_500),
    "MRPC": (3_668, 408),
    "RTE": (2_490, 277),
}
"""The official row counts of the training and development sets."""


def _build_glue_source(title: str) -> Source:
    name, suffix = title.lower().replace("-", ""), "_matched" if title == "MNLI" else ""
    splits = {"train": "train", f"dev{suffix}": f"validation{suffix}"}
    return Source(
        f"GLUE's {title}",
        "task",
        "mixed terms, set by each task's authors",
        "Wang et al. 2018, GLUE: A Multi-Task Benchmark and Analysis Platform for Natural "
        "Language Understanding",
        " and ".join(f"{stem}.tsv" for stem in splits),
        "The original GLUE download is at https://gluebenchmark.com/tasks.",
        tuple(f"{stem}.*" for stem in splits),
        tuple(
            RemoteFile(f"{stem}.parquet", "nyu-mll/glue", examples=rows, hub_split=(name, split))
            for (stem, split), rows in zip(splits.items(), GLUE_SIZES[title], strict=True)
        ),
    )


SOURCES: dict[str, Source] = {
    "provo": Source(
        "the Provo Corpus",
        "corpus",
        "CC BY 4.0",
        "Luke & Christianson 2018, The Provo Corpus: A large eye-tracking corpus with "
        "predictability norms",
        f"{_PROVO_WORDS} and, for fixations, {_PROVO_FIXATIONS}",
        f"They are at {_OSF}/a32be/ and {_OSF}/z3eh6/.",
        ("Provo_Corpus-Eyetracking_Data.*",),
        (
            RemoteFile(
                _PROVO_WORDS,
                f"{_OSF}/a32be/",
                "sha256:38aedcb29bc9171009916eb2bcc2375729f104a2a1005c64a563da94b611b9e7",
            ),
            RemoteFile(
                _PROVO_FIXATIONS,
                f"{_OSF}/z3eh6/",
                "sha256:0d961a6508ed6caafdb4bc1025c067ecc97a0be07b13d3de0acafb5ef6c4fb7e",
            ),
        ),
    ),
    "ucl": Source(
        "the UCL corpus",
        "corpus",
        "no licence stated",
        "Frank et al. 2013, Reading time data for evaluating broad-coverage models of English "
        "sentence processing",
        "eyetracking.RT.txt and eyetracking.fix.txt",
        "They are in the supplement of https://doi.org/10.3758/s13428-012-0313-y.",
        ("eyetracking.RT.*", "eyetracking.fix.*"),
        (
            RemoteFile(
                "13428_2012_313_MOESM1_ESM.zip",
                "https://static-content.springer.com/esm/art%3A10.3758%2Fs13428-012-0313-y/"
                "MediaObjects/13428_2012_313_MOESM1_ESM.zip",
                "md5:77e3c0cacccb0a074a55d23aa8531ca5",
                members=("eyetracking.RT.txt", "eyetracking.fix.txt"),
            ),
        ),
    ),
    "geco": Source(
        "GECO",
        "corpus",
        "no licence stated",
        "Cop et al. 2017, Presenting GECO: An eyetracking corpus of monolingual and bilingual "
        "sentence reading",
        "MonolingualReadingData.xlsx and EnglishMaterial.xlsx",
        f"They are under {_GECO}/.",
        ("MonolingualReadingData.*",),
        (
            RemoteFile(
                "MonolingualReadingData.xlsx",
                f"{_GECO}/MonolingualReadingData.xlsx",
                "sha256:f795b2c76bf70cc52650cb3b269c7a9bf7330193f58399c5af02323ecb7d1d73",
            ),
            RemoteFile(
                "EnglishMaterial.xlsx",
                f"{_GECO}/EnglishMaterial.xlsx",
                "sha256:22b5ed0d2611ff7014377ab1c9ebee297cc563c8a5b75070b0d0f13b63006363",
            ),
        ),
    ),
    "meco": Source(
        "MECO L1",
        "corpus",
        "CC BY 4.0",
        "Siegelman et al. 2022, Expanding horizons of cross-linguistic research on reading: The "
        "Multilingual Eye-movement Corpus (MECO)",
        "the .rda files of words and of fixations",
        f"They are at {_OSF}/6996d71d00304e86926568b7/ and {_OSF}/c3tkj/.",
        ("*.rda*",),
        (
            RemoteFile(
                "words.rda",
                f"{_OSF}/6996d71d00304e86926568b7/",
                "sha256:fcbd4af5aee2127016a307f242e4a30c9569c94682b172dc5930198608065c00",
            ),
            RemoteFile(
                "fixations.rda",
                f"{_OSF}/c3tkj/",
                "sha256:be7002625ff99aaa20b691559cd4ddc0525464c4c210de7c678e9c8bf8600fd0",
            ),
        ),
    ),
    "onestop": Source(
        "OneStop Eye Movements",
        "corpus",
        "CC BY 4.0, and its texts CC BY-SA 4.0",
        "Berzak et al. 2025, OneStop: A 360-Participant English Eye Tracking Dataset with "
        "Different Reading Regimes",
        "ia_Paragraph_ordinary.csv.zip and fixations_Paragraph_ordinary.csv.zip",
        f"They are at {_OSF}/xkgfz/ and {_OSF}/ne4az/.",
        ("ia_Paragraph*",),
        (
            RemoteFile(
                "ia_Paragraph_ordinary.csv.zip",
                f"{_OSF}/xkgfz/",
                "sha256:8883478946ee52381e7057683c9e84dc69fcea9054acc34f0c900463a6b546e9",
            ),
            RemoteFile(
                "fixations_Paragraph_ordinary.csv.zip", f"{_OSF}/ne4az/", byte_count=288_349_184
            ),
        ),
        size_warning="466 MB in two archives, which stay zipped",
    ),
    "dundee": Source(
        "the Dundee Corpus",
        "corpus",
        "licensed by its authors",
        "Kennedy, Hill & Pynte 2003, The Dundee Corpus",
        "the English s*ma1p.dat and tx*wrdp.dat files",
        "It has no public address: apply to its authors, Alan Kennedy's group in psychology at "
        "the University of Dundee.",
        ("s*ma1p.dat*", "tx*wrdp.dat*"),
    ),
    "celer": Source(
        "CELER",
        "corpus",
        "its texts need the LDC's licences for the Penn Treebank and BLLIP",
        "Berzak et al. 2022, CELER: A 365-Participant Corpus of Eye Movements in L1 and L2 "
        "English Reading",
        "sent_ia.tsv, sent_fix.tsv and metadata.tsv",
        "Apply at https://www.ldc.upenn.edu for LDC95T7 and LDC2000T43, and then follow "
        "https://github.com/berzak/celer.",
        ("sent_ia.*", "metadata.*"),
    ),
    "ud_ewt": Source(
        "UD English EWT 2.1",
        "task",
        "CC BY-SA 4.0",
        "Silveira et al. 2014, A Gold Standard Dependency Corpus for English",
        "en-ud-train.conllu, en-ud-dev.conllu and en-ud-test.conllu",
        "Use release 2.1 of https://github.com/UniversalDependencies/UD_English-EWT.",
        ("*-ud-train.conllu*", "*-ud-dev.conllu*", "*-ud-test.conllu*"),
        tuple(
            RemoteFile(f"en-ud-{split}.conllu", f"{_UD}/en-ud-{split}.conllu", examples=sentences)
            for split, sentences in (("train", 12_543), ("dev", 2_002), ("test", 2_077))
        ),
    ),
    "conll2000": Source(
        "CoNLL-2000",
        "task",
        "no licence stated",
        "Tjong Kim Sang & Buchholz 2000, Introduction to the CoNLL-2000 Shared Task: Chunking",
        "train.txt and test.txt",
        f"CoNLL-2000 is at {_CONLL}/.",
        ("train.txt*", "test.txt*"),
        (
            RemoteFile(
                "train.txt.gz", f"{_CONLL}/train.txt.gz", "md5:6969c2903a1f19a83569db643e43dcc8"
            ),
            RemoteFile(
                "test.txt.gz", f"{_CONLL}/test.txt.gz", "md5:a916e1c2d83eb3004b38fc6fcd628939"
            ),
        ),
    ),
    **{f"glue/{title}": _build_glue_source(title) for title in GLUE_SIZES},
    "glove": Source(
        "GloVe 6B",
        "vectors",
        "PDDL",
        "Pennington et al. 2014, GloVe: Global Vectors for Word Representation",
        GLOVE_FILE,
        f"GloVe is in {_GLOVE}; the setting `vectors` names another file, or `none`.",
        (f"{GLOVE_FILE}*",),
        (
            RemoteFile(
                "glove.6B.zip",
                _GLOVE,
                "sha256:617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
                members=(GLOVE_FILE,),
            ),
        ),
        size_warning="862 MB, of which 171 MB are kept",
    ),
    "wordnet": Source(
        "WordNet 3.0",
        "synonyms",
        "Princeton's WordNet licence",
        "Fellbaum 1998, WordNet: An Electronic Lexical Database",
        "corpora/wordnet.zip",
        f"It is at {_WORDNET}.",
        ("corpora/wordnet*",),
        (
            RemoteFile(
                "corpora/wordnet.zip",
                _WORDNET,
                "sha256:cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59",
            ),
        ),
    ),
}
