"""A report that reads the same on a terminal and in Markdown. Its words may come from any file, and stay text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import click

from ptxfix._report import markdown
from ptxfix._report.text import paragraphs, wrapped

_WIDTH = 110


class Section(NamedTuple):
    lead: str  # a title, or a paragraph
    items: Sequence[str] = ()


def as_text(sections: Iterable[Section]) -> str:
    def lines(lead: str, items: Sequence[str]) -> list[str]:
        title = [click.style(line, bold=True) if items else line for line in wrapped(lead, _WIDTH)]
        return title + [line for item in items for line in wrapped(item, _WIDTH, "  - ", "    ")]

    return paragraphs(lines(*section) for section in sections)


def as_markdown(sections: Iterable[Section]) -> str:
    def blocks(lead: str, items: Sequence[str]) -> list[str]:
        title = markdown.text(lead)
        return [f"**{title}**", "\n".join(f"- {markdown.text(item)}" for item in items)] if items else [title]

    return "\n\n".join(block for section in sections for block in blocks(*section))
