"""Every score and gain on the findings page is in a linked CSV row, or in a paper's tables."""

import re

import numpy as np
import pandas as pd
import pytest

from harness.reports import published
from harness.study.loader import load_study
from tests.docs.pages import BLOCK, ROOT, find_links, read_page
from tests.support.builders import read_report_text

PAGE = "docs/findings.md"
NUMBER = re.compile(r"[+-]?\d+\.\d\d(?!\d)")
STUDIES = sorted(path.parent for path in ROOT.glob("docs/findings/*/report.pdf"))


def iterate_published_numbers():
    """Yield the papers' scores and gains, and Klerke & Plank's means, pooled like a report's."""
    rows = pd.DataFrame(
        (task, view, method, score, score - published.KLERKE_BASELINES[task])
        for task, table in published.KLERKE.items()
        for (_, view), scores in table.items()
        for (method, _), score in zip(published.KLERKE_COLUMNS, scores, strict=True)
    ).set_axis(["task", "view", "method", "score", "gain"], axis=1)
    yield from [*published.KLERKE_BASELINES.values(), *rows["score"], *rows["gain"]]
    yield from rows.groupby(["method", "view"])["gain"].mean()
    for is_first in (rows["view"] == "union", rows["method"] == "lexicon"):
        yield rows["gain"][is_first].mean() - rows["gain"][~is_first].mean()
    table = published.DENG["BERT", 200]
    yield from [*table["Baseline"], *table["+SP"], *np.subtract(table["+SP"], table["Baseline"])]


def iterate_linked_numbers(text):
    for file, anchor in find_links(text, PAGE):
        if file.endswith(".csv") and anchor:
            lines = [int(number) for number in re.findall(r"\d+", anchor)]
            rows = pd.read_csv(ROOT / file).iloc[lines[0] - 2 : lines[-1] - 1]
            yield from rows.select_dtypes(float).stack().dropna()


def iterate_passages():
    """Yield the measured and the published text of each table row, list item or paragraph."""
    prose = BLOCK.sub("", read_page(PAGE)).replace("\N{MINUS SIGN}", "-")
    for passage in re.split(r"\n\n|\n(?=- )", prose):
        if not passage.startswith("|"):
            yield passage, ""
            continue
        header, _, *rows = (line.split("|") for line in passage.strip().splitlines())
        is_published = np.array(["paper" in name.lower() for name in header])
        for row in map(np.array, rows):
            yield " ".join(row[~is_published]), " ".join(row[is_published])


def test_every_number_has_source():
    published_numbers, checked_count = list(iterate_published_numbers()), 0
    for measured_text, published_text in iterate_passages():
        for text, source in (
            (measured_text, list(iterate_linked_numbers(measured_text))),
            (published_text, published_numbers),
        ):
            for number in NUMBER.findall(text):
                assert np.isclose(source, float(number), rtol=0, atol=0.00501).any(), (number, text)
                checked_count += 1
    assert checked_count > 20


@pytest.mark.parametrize("directory", STUDIES, ids=lambda directory: directory.name)
def test_published_study_is_complete_and_matches_registration(directory):
    registered, run = (
        load_study(path).study
        for path in (directory.with_suffix(".yaml"), directory / "study.yaml")
    )
    assert run == registered
    runs = pd.read_csv(directory / "runs.csv")
    assert set(runs["status"]) == {"done"} and set(runs["seed"]) == set(registered.seeds)
    assert f"{len(runs):,} runs" in read_report_text(directory, pages=1)
