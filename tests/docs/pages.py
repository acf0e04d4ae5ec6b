"""Reads the manual's Markdown: its prose, its code and the mstk commands in both."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$|(?<=\n\n)((?: {4}[^\n]*\n)+)", re.M | re.S)
_COMMAND = re.compile(r"^ *(?:torchrun .* -m )?mstk (.*)", re.M)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def read(page):
    return page.read_text(encoding="utf-8")


def prose(text):
    return _BLOCK.sub("", text)


def blocks(text):
    """Each code block's language and code. An indented block is bash."""
    for language, fenced, indented in _BLOCK.findall(text):
        yield ("bash", indented) if indented else (language, fenced)


def commands(code):
    """The arguments of each mstk command in a block of bash."""
    lines = _COMMAND.findall(code.replace("\\\n", " "))
    return [shlex.split(line, comments=True) for line in lines]
