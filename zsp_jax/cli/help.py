"""What `--help` says of each command before its options, and how it is laid out."""

import argparse
import textwrap


class Command:
    """The opening of a command's help: what it does, command lines to copy, and the flags to list first."""

    def __init__(self, summary: str, *examples: str, common: str) -> None:
        self.summary = summary
        self.examples = examples
        self.common = common.split()


JOBS = {
    "Parse text and study the trees": {
        "parse": Command(
            "turn text into constituency trees",
            'zsp parse --text "The old ferry leaves before dawn." --format ascii',
            "zsp parse essays.csv --preset en-parser --keep level -o trees.jsonl",
            common="--text --preset --format --output --language --column --keep",
        ),
        "presets": Command(
            "choose among the parsers that come with zsp",
            "zsp presets",
            "zsp presets --language fr",
            "zsp presets en-parser",
            common="--language --all",
        ),
        "search": Command(
            "find or count a pattern in trees",
            "zsp search 'NP < (PP < (IN < of))' trees.jsonl",
            "zsp search passive trees.jsonl --count --by level",
            common="--count --by --limit --output",
        ),
        "stats": Command(
            "measure the syntactic complexity of documents and groups",
            "zsp stats trees.jsonl --by level",
            common="--by --output",
        ),
    },
    "Make and score a parser": {
        "select": Command(
            "make a parser from a frozen model's attention heads",
            "zsp select dev.trees --model FacebookAI/xlm-roberta-base -o mine.json",
            common="--model --output --method",
        ),
        "train": Command(
            "train a labelled parser on treebanks, or on a teacher's trees",
            "zsp train train.trees --dev dev.trees --model FacebookAI/roberta-base -o run",
            common="--model --output --dev --start-from --epochs",
        ),
        "evaluate": Command(
            "score a parser, its output or a baseline against gold trees",
            "zsp evaluate test.trees --preset multi-vote --against right",
            "zsp evaluate test.trees --preset en-parser --protocol evalb --errors",
            common="--preset --predicted --baseline --protocol --against --errors --json",
        ),
    },
    "Look for syntax in a language model": {
        "heads": Command(
            "score every attention head against gold trees",
            "zsp heads dev.trees --model FacebookAI/xlm-roberta-base -o heads.html",
            common="--model --output --layers",
        ),
        "pairs": Command(
            "test a model's grammar on minimal pairs",
            "zsp pairs pairs.csv --model FacebookAI/roberta-base",
            common="--model --json --output",
        ),
    },
    "Pretrain a tagBERT": {
        "extract": Command(
            "turn treebanks into words with supertags",
            "zsp extract trees.jsonl --punctuation -o tagged.tsv",
            common="--output --punctuation --scheme",
        ),
        "prepare": Command(
            "turn text and tagged sentences into a pretraining corpus",
            "zsp prepare --train tagged.tsv --vocab-size 8000 -o corpus",
            common="--train --untagged --dev --tokenizer --vocab-size --output",
        ),
        "pretrain": Command(
            "pretrain a model on that corpus, or resume a run",
            "zsp pretrain --data corpus --config tiny -o run",
            "zsp pretrain --data corpus --config base --dry-run",
            common="--data --config --output --export --steps --dry-run",
        ),
        "export": Command(
            "write a run as a folder that transformers loads",
            "zsp export run -o model",
            common="--output",
        ),
    },
    "Put an encoder to work": {
        "finetune": Command(
            "fine-tune an encoder as a tagger",
            "zsp finetune --model model --task ner --train train.tsv --dev dev.tsv --test test.tsv -o ner",
            common="--model --task --train --dev --test --output --epochs",
        ),
        "tag": Command(
            "label text with a tagger",
            'zsp tag --model ner --text "Anna Rossi sees Lima."',
            common="--model --text --format --output",
        ),
        "proofnet": Command(
            "train, score or run the proof-net parser",
            "zsp proofnet train samples.jsonl --model model --config quick -o nets",
            "zsp proofnet evaluate nets/test.jsonl --model nets",
            'zsp proofnet parse --model nets --text "De veerboot vertrekt."',
            common="--model --output --config --text --beam",
        ),
    },
    "Get started": {
        "samples": Command(
            "write synthetic text, trees and tags for trying the commands",
            "zsp samples -o samples",
            common="--output",
        ),
        "check": Command(
            "test this machine's devices against its CPU, and time them",
            "zsp check",
            common="--json",
        ),
    },
}
COMMANDS = {name: command for commands in JOBS.values() for name, command in commands.items()}


class HelpParser(argparse.ArgumentParser):
    """A command's argument parser, whose help opens with examples and puts the common options first."""

    def format_usage(self) -> str:
        """Give the positional arguments and the required options, and leave the others to the help."""
        choices = [group for group in self._mutually_exclusive_groups if group.required]
        chosen = [action for group in choices for action in group._group_actions]
        shown = [one for one in self._actions if one.required or one in chosen or not one.option_strings]
        formatter = self.formatter_class(prog=f"{self.prog} [options]")
        formatter.add_usage(None, shown, choices)
        return formatter.format_help()

    def format_help(self) -> str:
        """Give what the command does, its examples, its usage, and then its options, group by group."""
        command = COMMANDS[self.prog.split()[1]]
        examples = [f"  {line}\n" for line in command.examples if f"{line} ".startswith(f"{self.prog} ")]
        heading = "examples:" if len(examples) > 1 else "example:"
        opening = f"{self.prog}: {self.description}\n\n{heading}\n{''.join(examples)}"

        flags = self._option_string_actions
        common = [flags[flag] for flag in command.common if flag in flags]
        positional, ungrouped, *groups = self._action_groups
        sections = {"arguments": positional._group_actions, "common options": common}
        for group in (ungrouped, *groups):
            title = "other options" if group is ungrouped else str(group.title)
            sections[title] = [action for action in group._group_actions if action not in common]

        formatter = self.formatter_class(prog=self.prog)
        for title, actions in sections.items():
            formatter.start_section(title)
            formatter.add_arguments(actions)
            formatter.end_section()
        return "\n".join([opening, self.format_usage(), formatter.format_help()])


def list_commands() -> str:
    """Give the text of `zsp --help`: the commands, grouped by job."""
    sections = ["Syntax in language models, with JAX. To see a first tree, run:"]
    sections.append(f"  {COMMANDS['parse'].examples[0]}")
    for job, commands in JOBS.items():
        lines = [f"{name:<10}{command.summary}" for name, command in commands.items()]
        sections.append(f"{job}:\n" + textwrap.indent("\n".join(lines), "  "))
    sections.append("`zsp COMMAND --help` gives a command's examples and options.")
    return "\n\n".join(sections)
