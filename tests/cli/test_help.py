"""`--help` guides a newcomer: commands by job, then an example that works, then the common options."""

import re
import shlex

import pytest

from zsp_jax.cli.help import COMMANDS
from zsp_jax.cli.main import command_parsers, main

PROGRAM, *PARSERS = command_parsers()
each_command = pytest.mark.parametrize("parser", PARSERS, ids=lambda parser: parser.prog)


def test_the_programs_help_lists_each_command_once_under_a_job(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    jobs = dict(re.findall(r"^([A-Z].*):\n((?:  \w.*\n)+)", capsys.readouterr().out, re.MULTILINE))
    listed = {job: [line.split()[0] for line in lines.splitlines()] for job, lines in jobs.items()}
    assert listed["Pretrain a tagBERT"] == ["extract", "prepare", "pretrain", "export"]
    assert sorted(sum(listed.values(), [])) == sorted(COMMANDS)


@each_command
def test_help_opens_with_examples_that_the_command_accepts(parser):
    heading, *examples = parser.format_help().split("\n\n")[1].splitlines()
    assert heading.startswith("example") and examples
    for example in examples:
        assert PROGRAM.parse_args(shlex.split(example)[1:]).command == parser.prog.split()[1]


@each_command
def test_every_option_is_explained_once_and_the_required_ones_come_first(parser):
    text = parser.format_help()
    common = text.partition("common options:\n")[2].partition("\n\n")[0]
    for action in parser._actions:
        if action.option_strings:
            entry = rf"^  {action.option_strings[0]}(?![\w-])"
            assert action.help and len(re.findall(entry, text, re.MULTILINE)) == 1, action.dest
            assert not action.required or re.search(entry, common, re.MULTILINE), action.dest


def test_the_common_options_exist():
    for name, command in COMMANDS.items():
        own = [parser for parser in PARSERS if parser.prog.split()[1] == name]
        assert set(command.common) <= {flag for parser in own for flag in parser._option_string_actions}


def test_a_mistake_gets_a_short_usage(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["select", "dev.trees"])
    usage, error = capsys.readouterr().err.splitlines()
    assert usage == "usage: zsp select [options] -o PRESET.json TREES [TREES ...]" and "required: -o" in error
