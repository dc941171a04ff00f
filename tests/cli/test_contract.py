"""What every command that writes owes to users' files. The commands are found by their `-o`, not listed.

A command's arguments are made up from the metavars of those that it requires. One that needs others, or would
be slow, has a line in ARGUMENTS.
"""

import argparse
import importlib
import io
import os
import shutil
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import islice
from pathlib import Path

import pytest
from alpino_examples import TYPABLE, alpino_xml
from full_disk import file_size_limit
from training_samples import write_config, write_split

from zsp_jax.cli.help import COMMANDS
from zsp_jax.cli.main import main
from zsp_jax.treebanks.synthetic import generate

pytestmark = pytest.mark.slow

# Names in capitals are the inputs that `inputs` makes.
BY_METAVAR = {
    "TREES": "TREES",
    "GOLD": "TREES",
    "TRAIN": "TREES",
    "PATH": "TREES",
    "FILE": "TEXT",
    "PATTERN": "NP",
    "PAIRS": "PAIRS",
    "RUN": "RUN",
    "NAME|DIR": "MODEL",
    "DIR|NAME": "MODEL",
}
ARGUMENTS = {
    "parse": "TEXT --language en --preset PRESET",
    "tag": "TEXT --language en --model MODEL",
    "select": "TREES --model MODEL --method paper --layers 1 --score pair-hellinger --no-controls",
    "heads": "TREES --model MODEL --layers 1 --score pair-hellinger",
    "evaluate": "TREES --baseline right",
    "train": "TREES --model MODEL --layers 1 --rank 0 --steps 1 --set=width=8 --set=span_width=8",
    "stats": "PENN",
    "prepare": "--train TAGGED --dev DEV --vocab-size 200 --workers 1",
    "pretrain": "--data CORPUS --config PRETRAINING",
    "finetune": "--model MODEL --task supertag --train TAGGED --dev DEV --test TEST --epochs 1 --freeze 2",
    "proofnet train": "NETS --dev DEV_NETS --model MODEL --config PROOFNET",
    "proofnet parse": "TEXT --language en --model NET_PARSER",
}
# A change of settings is the first of these that a command has, or else other input.
CHANGES = {"--learning-rate": "0.123", "--vocab-size": "150", "--step": "10", "--seed": "5"}
PROOFNET = """extends = "quick"
epochs = 1
network = { width = 8, heads = 1, cross_width = 8, feed_forward = 8, decoder_layers = 1, linker_layers = 1 }
"""


def every_command():
    """Yield the name and the argument parser of each command and subcommand."""
    for name in COMMANDS:
        parser = argparse.ArgumentParser()
        importlib.import_module(f"zsp_jax.cli.{name}").add_arguments(parser)
        yield name, parser
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                yield from ((f"{name} {word}", inner) for word, inner in action.choices.items())


PARSERS = dict(every_command())
WRITERS = {name: parser for name, parser in PARSERS.items() if "-o" in parser._option_string_actions}


def made_up_arguments(parser):
    arguments = []
    for action in parser._actions:
        if action.dest != "output" and (action.required or not action.option_strings):
            assert action.metavar in BY_METAVAR, f"add {action.metavar} to BY_METAVAR, or a line to ARGUMENTS"
            arguments += [*action.option_strings[-1:], BY_METAVAR[action.metavar]]
    return arguments


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, exported, pretrained, corpus, text_preset):
    """Absolute paths, by their names in capitals. The files' own names promise no format."""
    folder = tmp_path_factory.mktemp("inputs")
    sentences = [tree for tree in islice(generate(), 200) if 4 < len(list(tree.words())) <= 8][:24]
    texts = {"PROOFNET.toml": PROOFNET, "PAIRS": "good,bad\nAnna waits,Anna wait\n"}
    texts["OTHER_PAIRS"] = texts["PAIRS"] + "Lima turns,turns Lima\n"
    texts["PENN"] = "(S (NP (NNS Owls)) (VP (VBP hoot)) (. .))\n"
    texts["OTHER_PENN"] = texts["PENN"] * 2
    for prefix, some in (("", sentences[:12]), ("OTHER_", sentences[12:])):
        texts[f"{prefix}TREES"] = "".join(f"{tree.brackets()}\n" for tree in some)
        texts[f"{prefix}TEXT"] = "".join(f"{tree.prose()}\n" for tree in some[:3])
    for name, text in texts.items():
        (folder / name).write_text(text)
    for name, (start, stop) in {"TAGGED": (0, 60), "DEV": (60, 65), "TEST": (65, 70)}.items():
        write_split(folder / name, start, stop)
    write_config(folder / "PRETRAINING.toml")
    for name, trees in (("NETS", TYPABLE[:3]), ("DEV_NETS", TYPABLE[3:4])):
        (folder / "nets.xml").write_text("".join(map(alpino_xml, trees)))
        options = ["--format", "jsonl", "--workers", "1", "-o", str(folder / name)]
        assert main(["extract", str(folder / "nets.xml"), *options]) == 0
    release = shutil.copytree(
        Path(__file__).parents[1] / "release" / "1c70fc6" / "proofnet", folder / "parser"
    )
    recipe = (release / "parser.json").read_text()
    encoder = Path(__file__).parents[1] / "release" / "1c70fc6" / "model"
    (release / "parser.json").write_text(recipe.replace('"name": "model"', f'"name": "{encoder}"'))
    named = {"MODEL": exported, "RUN": pretrained[0], "CORPUS": corpus, "PRESET": text_preset}
    return {path.stem: path for path in folder.iterdir()} | named | {"NET_PARSER": release}


class Command:
    """A command that has written `output` once."""

    def __init__(self, name, inputs, folder):
        self.parser, self.inputs, self.folder = WRITERS[name], inputs, folder
        given = ARGUMENTS[name].split() if name in ARGUMENTS else made_up_arguments(self.parser)
        self.words, self.output = [*name.split(), *given], folder / "out"
        status, errors = self.run()
        assert status == 0, errors
        self.first = snapshot(folder)

    def run(self, *options, words=None, output=None):
        """Return the exit status and standard error."""
        arguments = [self.inputs.get(word, word) for word in words or self.words]
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            status = main(list(map(str, [*arguments, *options, "-o", output or self.output])))
        return status, errors.getvalue()

    def check_refused(self, *options, watched=None, **changes):
        watched = watched or self.folder
        before = snapshot(watched)
        status, errors = self.run(*options, **changes)
        assert (status, len(errors.splitlines())) == (1, 1), errors
        assert snapshot(watched) == before
        return errors

    @property
    def other_settings(self):
        """The first of CHANGES that the command has, as a flag and its value."""
        options = self.parser._option_string_actions
        return next(((flag, value) for flag, value in CHANGES.items() if flag in options), ())

    def restore(self):
        shutil.rmtree(self.folder)
        for path, content in self.first.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def snapshot(top):
    return {path: path.read_bytes() for path in [Path(top), *Path(top).rglob("*")] if path.is_file()}


@pytest.fixture(scope="module", params=WRITERS)
def written(request, inputs, tmp_path_factory):
    return Command(request.param, inputs, tmp_path_factory.mktemp("contract"))


@pytest.fixture
def command(written):
    yield written
    written.restore()


def test_the_commands_are_found():
    assert {"parse", "prepare", "export", "proofnet train"} < set(WRITERS) and "presets" not in WRITERS
    for name, parser in PARSERS.items():
        assert ("--overwrite" in parser._option_string_actions) == (name in WRITERS), name


def test_a_strangers_file_is_refused(command):
    """In a folder, it has the name of a file that the command writes."""
    output = stranger = command.folder / "theirs"
    if command.output.is_dir():
        output.mkdir()
        stranger = output / min(path.name for path in command.output.glob("[!.]*") if path.is_file())
    stranger.write_text("(S (NP Owls) (VP hoot))\n")
    assert "theirs" in command.check_refused(output=output)


def test_no_other_option_replaces_a_strangers_file(command):
    """Such an option may read its file or write it, so the command may fail or succeed."""
    stranger = command.folder / "theirs"
    stranger.write_text("Owls hoot.\n")
    for action in command.parser._actions:
        if action.option_strings and action.metavar in ("FILE", "MODEL"):
            with suppress(SystemExit):  # it may not go with the other options
                command.run(action.option_strings[-1], stranger)
            assert stranger.read_text() == "Owls hoot.\n", action.option_strings


def test_an_edited_output_is_kept_unless_it_is_to_be_overwritten(command):
    files = [command.output] if command.output.is_file() else sorted(command.output.glob("[!.]*"))
    for file in filter(Path.is_file, files):
        edited = command.first[file] + b"\n"
        file.write_bytes(edited)
        status, errors = command.run()
        assert file.read_bytes() == edited and (status == 0 or file.name in errors), errors
        if file == command.output:
            assert status == 1 and "--overwrite" in errors
            assert command.run("--overwrite")[0] == 0 and file.read_bytes() != edited
        command.restore()


def test_an_input_is_never_the_output(command):
    for word in command.words:
        if word in command.inputs and not word.endswith(("PRESET", "PROOFNET", "PRETRAINING")):
            path = command.inputs[word]
            command.check_refused("--overwrite", output=path, watched=path)


def test_other_settings_replace_only_a_file_that_is_quickly_made_again(command):
    if command.output.is_dir() and any(word in command.inputs for word in command.words):
        assert "--overwrite" in command.check_refused(*command.other_settings)
        return
    words = [f"OTHER_{word}" if f"OTHER_{word}" in command.inputs else word for word in command.words]
    status, errors = command.run(*(command.other_settings if words == command.words else ()), words=words)
    assert status == 0 and snapshot(command.folder) != command.first, errors
    assert command.run()[0] == 0  # which makes the first output ours again


def test_a_finished_model_outlasts_its_checkpoints(command):
    checkpoints = list(command.output.rglob("checkpoints")) if command.output.is_dir() else []
    if checkpoints and command.words[0] != "pretrain":  # whose checkpoints are all that it makes
        shutil.rmtree(checkpoints[0])
        assert "--overwrite" in command.check_refused(*command.other_settings)


def test_a_failure_midway_leaves_the_earlier_output(command):
    with file_size_limit(40):
        status, errors = command.run("--overwrite", *command.other_settings)
    assert status == 1 and "zsp: error" in errors, errors
    assert "--overwrite" not in errors and "cannot resume" not in errors  # which would be no failure
    assert snapshot(command.folder) == command.first


def test_no_output_holds_an_absolute_path(command):
    above = os.fsencode(command.folder.parent)
    assert [path for path, content in command.first.items() if above in content] == []


def test_a_name_that_promises_another_format_is_refused(command):
    if command.output.is_file():
        assert ".xlsx" in command.check_refused(output=command.folder / "out.xlsx")
