"""Compilation of LaTeX with the dimensions and fonts of the ACL template."""

import os
import re
import shutil
import subprocess

import pytest
from pypdf import PdfReader

PREAMBLE = r"""
\documentclass[11pt,twocolumn]{article}
\usepackage[a4paper,margin=2.5cm,columnsep=0.6cm]{geometry}
\usepackage{times,booktabs,graphicx,natbib}
\usepackage[T1]{fontenc}
\usepackage{caption}
\DeclareCaptionFont{acl}{\fontsize{10}{12}\selectfont}
\captionsetup{font=acl}
\renewcommand{\small}{\fontsize{9}{10}\selectfont}
\renewcommand{\scriptsize}{\fontsize{7}{8}\selectfont}
\sloppy
\let\originalresizebox\resizebox
\renewcommand{\resizebox}[3]{\sbox0{#3}\typeout{WIDTHS \the\wd0 \the\linewidth}%
  \originalresizebox{#1}{#2}{#3}}
"""


def compile_latex(directory, body, *, has_references=False):
    """Compile `body` in `directory`, and return the PDF's text and the log.

    Fails on an error, an overfull box or a float that is too tall. With `has_references` it also
    runs BibTeX, and fails on an undefined citation or label.
    """
    if not shutil.which("pdflatex") or not _has_packages():
        assert "CI" not in os.environ, "CI must be able to run this test"
        pytest.skip("pdflatex, booktabs or Times is not installed")
    document = rf"{PREAMBLE}\begin{{document}}{body}" + "\n\\end{document}\n"
    (directory / "paper.tex").write_text(document, encoding="utf-8")
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper"]
    for command in [latex, ["bibtex", "paper"], latex, latex] if has_references else [latex]:
        result = subprocess.run(command, cwd=directory, capture_output=True, timeout=300)
        output = result.stdout.decode(errors="replace")
        assert result.returncode == 0 and "Warning--" not in output, output[-2000:]
    log = (directory / "paper.log").read_text(errors="replace")
    problems = "Overfull|Float too large|Missing character|multiply defined"
    if has_references:
        problems += "|(?:Citation|Reference).*undefined"
    lines = [line for line in log.splitlines() if re.search(problems, line)]
    assert not lines, lines
    pages = PdfReader(directory / "paper.pdf").pages
    return " ".join(page.extract_text() for page in pages), log


def list_table_scales(log):
    """Return the factor by which LaTeX scaled each table in the `log` of `compile_latex`."""
    widths = re.findall(r"WIDTHS ([\d.]+)pt ?([\d.]+)pt", log)
    return [min(1, float(available) / float(natural)) for natural, available in widths]


def _has_packages():
    command = ["kpsewhich", "booktabs.sty", "ptmr8t.tfm"]
    return subprocess.run(command, capture_output=True).returncode == 0
