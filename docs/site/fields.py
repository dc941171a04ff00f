"""A Griffe extension that shows a class's fields in the reference, with their defaults and comments."""

import ast
import textwrap
from typing import Any

import griffe


class ListFields(griffe.Extension):
    """Adds the source of the fields to a class's docstring, unless that has a section of attributes."""

    def on_class_instance(self, *, node: Any, cls: griffe.Class, agent: Any, **_: Any) -> None:
        """Quote the lines from the first field to the last."""
        fields = [
            line
            for line in node.body
            if isinstance(line, ast.AnnAssign) and not ast.unparse(line.target).startswith("_")
        ]
        if not fields or not cls.docstring:
            return
        cls.decorators = []  # or else a dataclass's signature would list them all again
        if "Attributes:" not in cls.docstring.value:
            lines = agent.code.splitlines()[fields[0].lineno - 1 : fields[-1].end_lineno]
            source = textwrap.dedent("\n".join(lines))
            cls.docstring.value += f"\n\n**Fields**\n\n```python\n{source}\n```"
