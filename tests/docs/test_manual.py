"""Consistency of the manual with the code."""

import re
import tomllib

import pytest
import typer

from harness.cli import app
from harness.study.axes import get_all_axis_parsers
from harness.study.schema import StudyFile
from tests.docs.pages import BLOCK, PAGES, ROOT, find_links, read_page, split_sections

MANUAL = "\n".join(map(read_page, PAGES))
NUMBER = re.compile(r"(?<![\w.,-])\d+(?:[.,]\d+)*")


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for file, anchor in find_links(BLOCK.sub("", read_page(page)), page):
        assert (ROOT / file).exists()
        assert not (anchor and file.endswith(".md")) or anchor in split_sections(file)


def test_readme_lists_every_page():
    listed = {file for file, _ in find_links(split_sections("README.md")["docs"], "README.md")}
    assert listed >= set(PAGES[1:])


def test_readme_numbers_match_linked_sections():
    claims = re.split(r"^- ", split_sections("README.md")["headlines"], flags=re.MULTILINE)[1:]
    assert claims
    for claim in claims:
        source = " ".join(
            split_sections(file)[anchor] for file, anchor in find_links(claim, "README.md")
        )
        assert source, claim
        assert set(NUMBER.findall(claim)) <= set(NUMBER.findall(source)), claim


def test_readme_numbers_appear_in_other_pages():
    others = NUMBER.findall(" ".join(map(read_page, PAGES[1:])))
    assert set(NUMBER.findall(re.sub("<.*?>", "", read_page("README.md"), flags=re.S))) <= set(
        others
    )


def test_architecture_layers_match_import_contract():
    contracts = tomllib.loads(read_page("pyproject.toml"))["tool"]["importlinter"]["contracts"]
    (enforced,) = (contract for contract in contracts if contract["type"] == "layers")
    rows = re.findall(r"^\| (`.*?) \|", split_sections("docs/architecture.md")["packages"], re.M)
    assert enforced["exhaustive"]
    assert [re.findall(r"`(\w+)`", row) for row in rows] == [
        layer.split(" | ") for layer in enforced["layers"]
    ]


def test_documented_extension_points_exist():
    table = split_sections("docs/architecture.md")["extending"]
    extension_points = re.findall(r"((?:`\w+`(?: and )?)+), in `([\w/]+\.py)`", table)
    assert len(extension_points) > 5
    for names, file in extension_points:
        for name in re.findall(r"`(\w+)`", names):
            assert re.search(rf"^(def )?{name}\b", read_page(f"harness/{file}"), re.MULTILINE)


def test_citation_and_changelog_match_version():
    version = tomllib.loads(read_page("pyproject.toml"))["project"]["version"]
    assert f"\nversion: {version}\n" in read_page("CITATION.cff")
    assert re.findall("^## (.*)", read_page("CHANGELOG.md"), re.MULTILINE)[0] == version


def iterate_option_names(command):
    for subcommand in getattr(command, "commands", {}).values():
        yield from iterate_option_names(subcommand)
    for parameter in command.params:
        if names := [
            name for name in (*parameter.opts, *parameter.secondary_opts) if name[:2] == "--"
        ]:
            yield names


def test_options_keys_axes_and_variables_are_documented():
    words = set(re.findall(r"[\w-]+", MANUAL))
    assert not [
        names for names in iterate_option_names(typer.main.get_command(app)) if not words & {*names}
    ]
    quoted = set(re.findall(r"`(\w+)`", MANUAL))
    assert {*StudyFile.model_fields, *get_all_axis_parsers()} - quoted == set()
    source = "".join(path.read_text() for path in ROOT.glob("harness/**/*.py"))
    assert set(re.findall(r"HARNESS_\w+", source)) - words == set()
