import re

import pytest
import typer

from mstk.cli.main import app
from tests.docs.pages import PAGES, ROOT, blocks, commands, name_of, prose, read

MSTK = typer.main.get_command(app)
REFERENCE = ROOT / "docs" / "reference" / "commands.md"
OPTION = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*")


def leaves(command=MSTK, path=()):
    """Every command that is no group, by its name, as in `lung fit`."""
    if not hasattr(command, "commands"):
        return {" ".join(path): command}
    found = (leaves(each, (*path, name)) for name, each in command.commands.items())
    return {name: leaf for each in found for name, leaf in each.items()}


def resolve(words):
    """The command or group that the words begin with, and the rest of them."""
    command, words = MSTK, list(words)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        assert words[0] in command.commands, f"mstk has no command '{words[0]}'"
        command = command.commands[words.pop(0)]
    return command, words


def options_of(command):
    spellings = (name for each in command.params for name in (*each.opts, *each.secondary_opts))
    return {name for name in spellings if name.startswith("-")}


def parse(words):
    """Raises whatever the command line would, short of running the command."""
    command, arguments = resolve(words)
    assert not hasattr(command, "commands"), f"'{command.name}' needs a command"
    command.make_context(command.name, arguments)


def bash_blocks(page):
    return [code for language, code in blocks(read(page)) if language == "bash"]


EXAMPLES = [
    pytest.param(words, id=f"{name_of(page)}: {' '.join(words[:2])}")
    for page in PAGES
    if page != REFERENCE
    for code in bash_blocks(page)
    for words in commands(code)
]


@pytest.mark.parametrize("words", EXAMPLES)
def test_an_example_parses(words):
    parse(words)


def test_no_example_escapes_the_parser():
    texts = (read(page) for page in PAGES if page != REFERENCE)
    lines = [line for text in texts for line in text.splitlines()]
    written = [line for line in lines if re.match(r"[^`|]*\bmstk [a-z]+ [^`]*(?<= )--?[a-z]", line)]
    assert len(EXAMPLES) >= len(written) > 50


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("lung find scans --out found", "no command 'find'"),
        ("check cases.csv --workers 2", "No such option"),
        ("predict model cases.csv", "out"),
        ("train cases.csv --steps many", "integer"),
    ],
)
def test_a_wrong_example_is_noticed(line, complaint):
    with pytest.raises(Exception, match=complaint):
        parse(line.split())


def test_commands_within_sentences_name_real_commands_and_options():
    spans = [span for page in PAGES for span in re.findall(r"`mstk ([^`]+)`", prose(read(page)))]
    assert spans
    for span in spans:
        command, rest = resolve(span.replace("COMMAND", "").split())
        assert set(OPTION.findall(" ".join(rest))) <= options_of(command) | {"--help"}, span


def test_the_reference_gives_each_command_exactly_its_options():
    synopses = " ".join(bash_blocks(REFERENCE)).split("mstk ")[1:]
    names = {command: name for name, command in leaves().items()}
    documented = {names[resolve(each.split())[0]]: set(OPTION.findall(each)) for each in synopses}
    assert documented == {name: options_of(command) for name, command in leaves().items()}
    assert all(f"`mstk {option}`" in read(REFERENCE) for option in options_of(MSTK))
