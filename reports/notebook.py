"""The HTML summary of a report, which a notebook displays."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape

from harness.analysis.results import Results
from harness.reports.figures.style import apply_style
from harness.reports.formatting import FormattedResults
from harness.reports.sections.front import build_summary_figure


def render_html_summary(results: Results, findings: Sequence[str]) -> str:
    """Return an HTML fragment with the name and main figure of `results`, and the `findings`."""
    items = "".join(f"<li>{escape(finding)}</li>" for finding in findings)
    content = f"<h3>{escape(results.metadata.name)}</h3><ul>{items}</ul>"
    with apply_style():
        figure = build_summary_figure(FormattedResults(results))
    if figure:
        # As an image, the SVG cannot affect the page, and its ids cannot clash with another's.
        source = f"data:image/svg+xml;base64,{b64encode(figure.svg.encode()).decode()}"
        caption = escape(figure.caption)
        content += f'<img src="{source}" alt="{caption}"/><p>{caption}</p>'
    # Without these classes, a notebook would typeset text between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
