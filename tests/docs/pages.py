"""The manual's pages, and their sections and code blocks."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def list_code_blocks(page):
    """Return the language and content of each code block in `page`."""
    return BLOCK.findall(read_page(page))


def split_sections(page):
    """Map each GitHub heading anchor in `page` to its text, including subsections."""
    prose, sections = BLOCK.sub("", read_page(page)), {}
    for heading in re.finditer(r"^(#+) (.*)", prose, re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading[2].lower()).replace(" ", "-")
        rest = prose[heading.end() :]
        sections[anchor] = re.split(rf"^#{{1,{len(heading[1])}}} ", rest, flags=re.MULTILINE)[0]
    return sections


def find_links(text, page):
    """Yield the root-relative path and the anchor of each internal link in `text`."""
    for target in re.findall(r'(?:\]\(|src="|href=")(?!https?:)([^)"]*)', text):
        file, _, anchor = target.partition("#")
        path = ((ROOT / page).parent / file).resolve() if file else ROOT / page
        yield path.relative_to(ROOT).as_posix(), anchor
