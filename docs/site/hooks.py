"""MkDocs hooks that add the reference, and the pages that live outside docs/, to the site.

Pages link to each other as files of the repository, so that they read well without the site. These hooks
turn such links into the site's own.
"""

import ast
import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from zsp_jax.cli.main import command_parsers

ROOT = Path(__file__).parents[2]
# A file of the repository, and its page in the site.
OUTSIDE_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
    "train/README.md": "launching.md",
}
# A public module, and the file whose imports are its names.
PUBLIC_MODULES = {
    "zsp_jax": "zsp_jax/__init__.pyi",
    "zsp_jax.arrays": "zsp_jax/arrays.py",
    "zsp_jax.training": "zsp_jax/training/__init__.pyi",
    "zsp_jax.typelogic": "zsp_jax/typelogic/__init__.pyi",
}
# Code is matched too, so that what looks like a link inside it is left alone.
_CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?!\w+:)(?P<target>[^)#\s]+)", re.DOTALL)
_TABLE_ROW = re.compile(r"^\|.*\|$", re.MULTILINE)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the outside pages, the reference, and a listing of each source file that a page links to."""
    pages = {uri: (ROOT / path).read_text("utf-8") for path, uri in OUTSIDE_PAGES.items()}
    pages["reference/commands.md"] = _command_reference()
    for module, path in PUBLIC_MODULES.items():
        pages[f"reference/{module.rpartition('.')[2]}.md"] = _module_reference(module, path)
    for uri, text in pages.items():
        files.append(File.generated(config, uri, content=text))

    linked = {
        _repository_path(found["target"], page.src_uri)
        for page in files.documentation_pages()
        for found in _CODE_OR_LINK.finditer(page.content_string)
        if found["target"]
    }
    for path in sorted(linked):
        if _site_uri(path).startswith("source/") and (ROOT / path).exists():
            files.append(File.generated(config, _site_uri(path), content=_listing(path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point each link at the site's copy of the file that it names."""
    uri = page.file.src_uri

    def relink(found: re.Match[str]) -> str:
        if not found["target"]:
            return found[0]
        target = _site_uri(_repository_path(found["target"], uri))
        return f"]({posixpath.relpath(target, posixpath.dirname(uri) or '.')}"

    if uri.startswith("source/"):
        return markdown
    return _TABLE_ROW.sub(_unescape_bars, _CODE_OR_LINK.sub(relink, markdown))


def _unescape_bars(row: re.Match[str]) -> str:
    """GitHub needs a backslash before a bar in a table's code. Python-Markdown would show the backslash."""
    return re.sub("`[^`]*`", lambda code: code[0].replace("\\|", "|"), row[0])


def _repository_path(target: str, page_uri: str) -> str:
    outside = {uri: path for path, uri in OUTSIDE_PAGES.items()}
    page_path = outside.get(page_uri, f"docs/{page_uri}")
    return posixpath.normpath(posixpath.join(posixpath.dirname(page_path), target))


def _site_uri(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    # MkDocs leaves out folders whose names start with a dot, such as .ci.
    return OUTSIDE_PAGES.get(path, f"source/{path.removeprefix('.')}.md")


def _listing(path: str) -> str:
    source = ROOT / path
    if source.is_dir():
        text = "\n".join(sorted(child.name for child in source.iterdir() if child.name != "__pycache__"))
    else:
        text = source.read_text("utf-8")
    return f"# `{path}`\n\n`````{source.suffix.removeprefix('.')}\n{text}\n`````\n"


def _command_reference() -> str:
    sections = [f"## {parser.prog}\n\n```text\n{parser.format_help()}```" for parser in command_parsers()]
    return "\n\n".join(["# Commands", "This is what `--help` prints for each command.", *sections])


def _module_reference(module: str, path: str) -> str:
    """List a module's names for mkdocstrings. The imports are read and not run, to spare loading JAX."""
    origins = {}
    for node in ast.parse((ROOT / path).read_text("utf-8")).body:
        if isinstance(node, ast.ImportFrom):
            origin = f"{module}.{node.module}" if node.level else node.module
            origins |= {alias.name: origin for alias in node.names}
    entries = [f"::: {origins[name]}.{name}" for name in sorted(origins, key=str.lower)]
    opening = f"Import these names from `{module}`. The [overview](../api.md) groups them by task."
    return "\n\n".join([f"# `{module}`", opening, *entries])
