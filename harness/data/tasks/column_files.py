"""CoNLL-style column files: one word per line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from harness.data.files import read_lines
from harness.data.tasks import spans
from harness.data.tasks.examples import Example, Examples
from harness.errors import InputError, format_suggestion

CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
WORD_NAMES = ("word", "token", "form", "words", "tokens")
TAG_NAMES = ("tag", "label", "ner", "upos", "pos", "chunk", "tags", "labels")
NOUN_PHRASE_TYPES = {"NP", "NC"}
LAYOUT_HELP = (
    "A column file has a word and its tags on each line, and a blank line after each sentence. "
    "A table of sentences needs a header: name its columns with --column sentence=HEADER and "
    "--column label=HEADER."
)
_COMMENT = re.compile(r"# (newdoc|newpar|id \S+\s+domain=|[\w .-]+ =( |$))|#\s?(sent_id|text)\s?=")
_ID = re.compile(r"[0-9]+([-.][0-9]+)?")


class _Line(NamedTuple):
    number: int
    cells: list[str]


class _Sentence(NamedTuple):
    lines: list[_Line]
    document: int


def is_conllu(path: Path) -> bool:
    """Return whether `path` has a CoNLL-U suffix, optionally followed by .gz."""
    return path.name.lower().removesuffix(".gz").endswith((".conllu", ".conllup"))


def read_column_file(path: Path, columns: Mapping[str, Sequence[str]], encoding: str) -> Examples:
    """Read tagged sentences from `path`, or raise InputError with the invalid line.

    `columns` may select the `word` and `tag` columns, by name or by number from 1.
    """
    examples = Examples(path, [])
    lines = read_lines(path, encoding)
    sentences = list(_parse_sentences(lines, is_conllu(path)))
    if len(sentences) < 2:
        raise examples.build_error(1, f"found fewer than two sentences. {LAYOUT_HELP}")
    names = _pop_header(lines[0], sentences, columns)
    body = [line for sentence in sentences for line in sentence.lines]
    width = Counter(len(line.cells) for line in body).most_common(1)[0][0]
    for number, cells in body:
        if len(cells) != width or width < 2:
            raise examples.build_error(
                number,
                f"{len(cells)} cells in '{lines[number - 1][:60]}', where {max(width, 2)} are "
                f"expected. {LAYOUT_HELP}",
            )
    id_count = sum(bool(_ID.fullmatch(line.cells[0])) for line in body)
    has_word_ids = width > 2 and id_count > 0.9 * len(body)
    if not names and has_word_ids and (width == len(CONLLU) or is_conllu(path)):
        names = CONLLU[:width]
    word_index, tag_index = _find_column_indices(path, names, width, has_word_ids, columns)
    if "tag" not in columns and not (names and names[tag_index] in TAG_NAMES):
        _reject_span_layers(path, body, word_index, tag_index)
    examples.layout = ", ".join(
        f"{role} from column {index + 1}" + (f" ({names[index]})" if names else f" of {width}")
        for role, index in (("words", word_index), ("tags", tag_index))
    )
    missing_tags = ("", "_") if names and names[tag_index] in ("upos", "xpos", "deprel") else ("",)
    has_documents = sentences[-1].document > sentences[0].document
    for sentence in sentences:
        word_lines = _select_words(examples, sentence.lines) if has_word_ids else sentence.lines
        for number, cells in word_lines:
            if not cells[word_index] or cells[tag_index] in missing_tags:
                raise examples.build_error(
                    number,
                    "the word or its tag is missing. Fill it in, or name another column with "
                    "--column tag=HEADER.",
                )
        if word_lines:
            unit = str(sentence.document) if has_documents else ""
            examples.rows.append(_build_example(word_lines, word_index, tag_index, unit))
    _check_lengths(examples)
    return examples


def read_upos(path: Path) -> Examples:
    """Read the universal POS tags of `path`, which must be CoNLL-U. Units are document numbers."""
    examples, word_index, tag_index = Examples(path, []), CONLLU.index("form"), CONLLU.index("upos")
    for sentence in _parse_sentences(read_lines(path), conllu=True):
        lines = [line for line in sentence.lines if not line.cells[0].startswith("#")]
        for number, cells in filter(_is_whole_word, lines):
            if len(cells) <= tag_index or not (cells[word_index] and cells[tag_index]):
                raise examples.build_error(number, "missing word or tag. The file must be CoNLL-U.")
        if word_lines := _select_words(examples, lines):
            unit = str(sentence.document)
            examples.rows.append(_build_example(word_lines, word_index, tag_index, unit))
    return examples


def _build_example(lines: list[_Line], word_index: int, tag_index: int, unit: str) -> Example:
    words, tags = ([line.cells[index] for line in lines] for index in (word_index, tag_index))
    return Example([words], tags, [line.number for line in lines], unit)


def _parse_sentences(lines: list[str], conllu: bool) -> Iterator[_Sentence]:
    # Only tab separators allow spaces in words. Spreadsheets save a blank line as empty cells.
    uses_tabs = 2 * sum("\t" in line.strip() for line in lines) > sum(
        bool(line.strip()) and not line.startswith("#") for line in lines
    )
    document = 0
    for has_text, block in groupby(enumerate(lines, start=1), lambda item: bool(item[1].strip())):
        words: list[_Line] = []
        for number, line in block if has_text else ():
            if line.startswith("-DOCSTART-"):
                document += 1
            elif not words and line.startswith("#") and (conllu or _COMMENT.match(line)):
                document += line.lstrip("# ").startswith("newdoc")
            else:
                trimmed = line.rstrip(" \t")
                cells = trimmed.split("\t") if uses_tabs else re.findall("[^ \t]+", trimmed)
                words.append(_Line(number, [_unquote_cell(cell.strip(" ")) for cell in cells]))
        if words:
            yield _Sentence(words, document)


def _unquote_cell(cell: str) -> str:
    """Undo a spreadsheet's CSV escaping of a lone double quote."""
    return '"' if cell == '""""' else cell


def _pop_header(
    first_line: str, sentences: list[_Sentence], columns: Mapping[str, Sequence[str]]
) -> tuple[str, ...]:
    """Return the column names, if the file has any, and remove a header row from `sentences`."""
    if first_line.startswith("# global.columns"):
        return tuple(first_line.partition("=")[2].lower().split())
    names = tuple(cell.lower() for cell in sentences[0].lines[0].cells)
    requested = {name.lower() for name in chain(*columns.values()) if not name.isdecimal()}
    if len(set(names) & {*WORD_NAMES, *TAG_NAMES, *requested}) < 2:
        return ()
    del sentences[0].lines[0]
    return names


def _find_column_indices(
    path: Path,
    names: Sequence[str],
    width: int,
    has_word_ids: bool,
    columns: Mapping[str, Sequence[str]],
) -> tuple[int, int]:
    if names and len(names) != width:
        raise InputError(f"{path}, line 1: {len(names)} columns are named, and rows have {width}.")
    numbers = [str(number) for number in range(1, width + 1)]

    def find_index(canonical_column: str, default_names: Sequence[str], default: int | None) -> int:
        if canonical_column in columns:
            source_column = ",".join(columns[canonical_column]).lower()
            if source_column not in (*names, *numbers):
                suggestion = format_suggestion(source_column, [*names, *numbers])
                raise InputError(f"{path} has no column '{source_column}'. {suggestion}")
            return names.index(source_column) if source_column in names else int(source_column) - 1
        matches = [index for index, name in enumerate(names) if name in default_names]
        if len(matches) == 1:
            return matches[0]
        if default is None or matches:
            raise InputError(
                f"{path}: several columns could contain the {canonical_column}s. Choose one with "
                f"--column {canonical_column}=HEADER, of {', '.join(names or numbers)}."
            )
        return default

    # The shared tasks without word numbers all put their tag last. Those with them do not.
    word_index = find_index("word", WORD_NAMES, int(has_word_ids))
    tag_index = find_index("tag", TAG_NAMES, None if has_word_ids and width > 3 else width - 1)
    if word_index == tag_index:
        raise InputError(f"{path}: words and tags are both column {tag_index + 1}. Use --column.")
    return word_index, tag_index


def _reject_span_layers(path: Path, body: list[_Line], word_index: int, tag_index: int) -> None:
    """Raise InputError if a column other than the default one has entity tags, as in nested NER."""
    counts = {}
    for index in range(word_index + 1, len(body[0].cells)):
        tags = Counter(line.cells[index] for line in body)
        # CoNLL-2003 has syntactic chunks before its entities.
        is_chunks = not NOUN_PHRASE_TYPES.isdisjoint(map(spans.get_span_type, tags))
        if index == tag_index or (spans.is_span_tag_set(tags) and not is_chunks):
            counts[index + 1] = len(body) - tags[spans.OUTSIDE]
    if len(counts) > 1:
        choices = " or ".join(
            f"--column tag={number} ({count:,} tags other than O)"
            for number, count in counts.items()
        )
        raise InputError(f"{path}: several columns could contain the tags. Choose with {choices}.")


def _is_whole_word(line: _Line) -> bool:
    """Return False for CoNLL-U ranges (3-4) and empty nodes (3.1), which have no tag."""
    return line.cells[0].isdecimal() or not _ID.fullmatch(line.cells[0])


def _select_words(examples: Examples, lines: list[_Line]) -> list[_Line]:
    word_lines = list(filter(_is_whole_word, lines))
    first = 0 if word_lines and word_lines[0].cells[0] == "0" else 1
    for expected, (number, cells) in enumerate(word_lines, start=first):
        if cells[0] != str(expected):
            raise examples.build_error(
                number,
                f"word {expected} of its sentence has the number '{cells[0]}'. Number words from "
                "1, and put a blank line between sentences.",
            )
    return word_lines


def _check_lengths(examples: Examples) -> None:
    """Reject other layouts that happen to parse as a column file."""
    words = [word for row in examples.rows for word in row.sentences[0]]
    if len(words) == len(examples.rows):
        raise examples.build_error(1, f"every sentence has one word. {LAYOUT_HELP}")
    if 2 * sum(word.count(" ") > 1 for word in words) > len(words):
        line_number = examples.rows[0].lines[0]
        raise examples.build_error(line_number, f"the words look like sentences. {LAYOUT_HELP}")
