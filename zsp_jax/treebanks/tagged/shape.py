"""Work out from a column file's first rows how its lines divide, and which cells hold words and tags."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from zsp_jax.errors import InputError
from zsp_jax.files.finding import plain_suffix
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.treebanks.delimited import (
    TITLE_ROWS,
    Header,
    find_header,
    find_separator,
    listed_items,
    split_cells,
    table_rows,
)
from zsp_jax.treebanks.tagged.layout import (
    ALL_TAG_NAMES,
    ANY_TAG_NAMES,
    TAG_NAMES_BY_TASK,
    WORD_NAMES,
    Layout,
)
from zsp_jax.treebanks.tagsets import PENN_TAGS, UNIVERSAL_TAGS

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", " ": "spaces"}

_SENTENCE_NAMES = ("sentence_id", "sent_id", "sentence_#", "sentence", "sent")
_WORD_NAMES = (
    *WORD_NAMES,
    *"wort wortform woord mot forme palabra palavra parola forma ord orð sana szó słowo slovo слово "  # noqa: SIM905
    "kelime kata từ 単語 词 詞 단어".split(),
)
_FOREIGN_TAG_NAMES = tuple(
    "wortart kategorie woordsoort étiquette catégorie etiqueta categoría categoria etichetta ordklass "  # noqa: SIM905
    "ordklasse tagg sanaluokka szófaj znacznik značka тег метка etiket nhãn 品詞 词性 詞性 품사".split()
)
_TAG_NAMES = ALL_TAG_NAMES.union(_FOREIGN_TAG_NAMES)
_NAME = re.compile(r"[^\W\d_]{2}[\w -]*")
_LIST_OF_STRINGS = re.compile(r"""\[\s*['"]""")
_MOST = 0.75  # of the first cells are numbers, in a file whose rows are numbered
_ENTITY_LABEL = re.compile(r"O|[BIESLU]-(.+)")
_QUOTED = re.compile(r'"((?:[^"]|"")++)"')
_NEEDS_QUOTES = re.compile(r'[",;]')
_ROWS_FOR_A_PATTERN = 20
_ROWS_FOR_LISTS = 4


@dataclass(frozen=True)
class Shape:
    """Columns count from 0 here. `header_line` is 0 if there is none; all above it is a title."""

    separator: str
    width: int = 0
    word_column: int = 0
    tag_column: int = 0
    sentence_column: int | None = None
    header: tuple[str, ...] = ()
    header_line: int = 0
    first_row: int = 0  # the first line that is neither blank nor a comment
    is_numbered: bool = False
    numbers_restart: bool = False  # with each sentence, so that they show where one ends
    unquotes: bool = False
    unquotes_all: bool = False
    holds_lists: bool = False  # a row is a sentence, as pandas saves columns of lists

    @property
    def blank_lines_divide(self) -> bool:
        """Whether blank lines, and nothing else, say where sentences end."""
        return self.sentence_column is None and not self.numbers_restart and not self.holds_lists

    def cells(self, line: str) -> list[str]:
        """Divide a row into its cells. Between tabs, a quotation mark may be a word."""
        if self.separator != "\t":
            return _without_empty_end(split_cells(line, self.separator))
        cells = line.split("\t")
        return [self._unquote(cell) for cell in cells] if self.unquotes and '"' in line else cells

    def _unquote(self, cell: str) -> str:
        """Spreadsheets quote every cell, or those that hold certain marks. Any other "word" is as it is."""
        quoted = _QUOTED.fullmatch(cell)
        if quoted and (self.unquotes_all or _NEEDS_QUOTES.search(quoted[1])):
            return quoted[1].replace('""', '"')
        return cell


def find_shape(path: StrPath, opening: list[Line], layout: Layout, tags: bool, task: str | None) -> Shape:
    """Find a file's shape from `opening`, its first lines that are neither blank nor comments."""
    header = find_header(opening, "".join(SEPARATORS), lambda row: _names_words_and_tags(row, opening))
    is_named = header is not None
    # Words are often commas, so only a file's name or its header can show that commas separate.
    marks = ",;" if plain_suffix(path) == ".csv" else ""
    separator = header.separator if header else find_separator(opening, marks) or " "
    header = header or _header_of_unknown_names(opening, separator, layout)
    shape = Shape(separator)
    if header:
        shape = replace(shape, header=column_names(_without_empty_end(header.names)), header_line=header.line)
    lines = [line for line in opening if line[0] > shape.header_line]
    shape = _with_quoting(shape, [text for _, text in lines], layout)
    rows = [cells for _, text in lines if any(cells := shape.cells(text))]
    first_line = shape.header_line or opening[0][0]
    width = len(shape.header) or _usual_width(rows)
    rows = [row for row in rows if len(row) == width]
    shape = replace(shape, width=width, first_row=opening[0][0])
    if not is_named and width > 1:
        shape = _with_numbering(shape, [row_number(row[0]) for row in rows])

    word = layout.word_column or _named(shape.header, _WORD_NAMES) or (2 if shape.is_numbered else 1)
    tag = (layout.tag_column or _default_tag_column(shape, rows, task)) if tags else word
    if max(word, tag) > width:
        raise InputError(
            path, first_line, f"column {max(word, tag)} was asked for, but there are only {width}"
        )
    if tags and word == tag:
        cause = f"column {word} would be both word and tag; separate columns by tabs or spaces"
        raise InputError(path, first_line, f"{cause}, or choose them with --word-column and --tag-column")
    if not is_named and not layout.word_column:
        _check_words(
            path, first_line, word, [row[word - 1] for row in rows], [row[-1] for row in rows], width
        )
    sentence = _named(shape.header, _SENTENCE_NAMES)
    shape = replace(
        shape, word_column=word - 1, tag_column=tag - 1, sentence_column=sentence and sentence - 1
    )
    return replace(shape, holds_lists=_holds_lists(path, lines, shape))


def row_number(cell: str) -> int | None:
    """Read a row number such as 3, 3.0, or 7-3 for the third word of the seventh sentence; or None."""
    try:
        number = float(cell.rpartition("-")[2])
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def column_names(cells: list[str]) -> tuple[str, ...]:
    """Spell a header's names as our lists of names do."""
    return tuple(re.sub(r"[ -]", "_", cell.strip().strip('"').casefold()) for cell in cells)


def _names_words_and_tags(row: Header, opening: list[Line]) -> bool:
    names = column_names(row.names)
    if not _named(names, _WORD_NAMES) or _TAG_NAMES.isdisjoint(names):
        return False
    # "text POS" and "word LABEL" can be words with their tags, and are so below other such rows.
    above = [split_cells(text, row.separator) for number, text in opening[:TITLE_ROWS] if number < row.line]
    follows_rows = any(len(_without_empty_end(cells)) == len(names) for cells in above)
    return not (follows_rows and len(names) < 4 and row.names[-1].isupper())


def _header_of_unknown_names(opening: list[Line], separator: str, layout: Layout) -> Header | None:
    """The first full row, if a name stands in it where all later rows have a tag."""
    rows = [(number, Shape(separator).cells(text)) for number, text in opening]
    width = _usual_width([cells for _, cells in rows])
    full = [(number, cells) for number, cells in rows if len(cells) == width]
    if width < 2 or len(full) < 3 or (layout.tag_column or 0) > width:
        return None
    number, names = full[0]
    column = (layout.tag_column or width) - 1
    tags = [cells[column].strip('"') for _, cells in full if cells != names]
    return Header(number, separator, names) if _is_name_above(names[column].strip('" '), tags) else None


def _is_name_above(cell: str, tags: list[str]) -> bool:
    """Tags are codes in one letter case, so a word that is spelt otherwise is their column's name."""
    if not _NAME.fullmatch(cell) or cell in tags:
        return False
    if _is_known_tag(cell.upper()) and cell.casefold() not in _TAG_NAMES:
        return False  # a tag that was mistyped
    is_pattern = len(tags) >= _ROWS_FOR_A_PATTERN
    if all(tag.isascii() and tag == tag.upper() for tag in tags) and any(map(str.isupper, tags)):
        return not cell.isascii() or (not cell.isupper() and (is_pattern or len(cell) > len("conj")))
    are_lower_case = all(tag == tag.lower() for tag in tags) and any(map(str.islower, tags))
    return is_pattern and are_lower_case and cell.istitle() and len(set(tags)) <= len(tags) / 2


def _holds_lists(path: StrPath, lines: list[Line], shape: Shape) -> bool:
    if not shape.header or shape.separator == " ":
        return False
    if not any(_LIST_OF_STRINGS.search(text) for _, text in lines[:_ROWS_FOR_LISTS]):
        return False
    rows = [
        cells for _, cells in islice(table_rows(path, lines, shape.separator, shape.width), _ROWS_FOR_LISTS)
    ]
    words = [cells[shape.word_column] for cells in rows if len(cells) > shape.word_column]
    return sum(bool(listed_items(cell)) for cell in words) >= len(rows) / 2


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=widths.__getitem__, default=0)


def _without_empty_end(cells: list[str]) -> list[str]:
    """Spreadsheets fill each row up to the widest."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _with_quoting(shape: Shape, texts: list[str], layout: Layout) -> Shape:
    if shape.separator != "\t" or layout.quoting == "none" or not texts:
        return shape
    if layout.quoting == "spreadsheet":
        return replace(shape, unquotes=True, unquotes_all=True)
    cells = "\t".join(texts).split("\t")
    if any('"' in cell and not _QUOTED.fullmatch(cell) for cell in cells):
        return shape  # a spreadsheet would have quoted this one
    return replace(shape, unquotes=True, unquotes_all=all('"' in text for text in texts))


def _with_numbering(shape: Shape, numbers: list[int | None]) -> Shape:
    """Note whether the first column counts the rows, and whether it starts again with each sentence."""
    known = [number for number in numbers if number is not None]
    steps = sum(after == before + 1 for before, after in pairwise(known))
    if len(known) < _MOST * len(numbers) or not steps or steps < len(numbers) // 3:
        return shape
    return replace(shape, is_numbered=True, numbers_restart=known.count(1) > 1)


def _check_words(
    path: StrPath, line: int, column: int, words: list[str], last: list[str], width: int
) -> None:
    """Refuse a column that holds a document's name, or the tags, where the words were expected."""
    if width > 3 and len(words) >= _ROWS_FOR_A_PATTERN and len(set(words)) == 1:
        cause = f"column {column} is {words[0]!r} on every line; choose the words with --word-column"
        raise InputError(path, line, cause)
    are_tags = len(words) > 2 and all(map(_is_known_tag, words)) and any(map(str.isupper, words))
    if are_tags and sum(map(_is_known_tag, last)) < len(last) / 2:
        cause = f"column {column} holds tags, not words; choose the two with --word-column and --tag-column"
        raise InputError(path, line, cause)


def _is_known_tag(cell: str) -> bool:
    return cell in PENN_TAGS or cell in UNIVERSAL_TAGS or bool(_ENTITY_LABEL.fullmatch(cell))


def _default_tag_column(shape: Shape, rows: list[list[str]], task: str | None) -> int:
    if named_columns := [at for at, name in enumerate(shape.header, 1) if name in _TAG_NAMES]:
        wanted = (*TAG_NAMES_BY_TASK.get(task or "", ()), *ANY_TAG_NAMES)
        return _named(shape.header, wanted) or named_columns[-1]
    if shape.is_numbered and shape.width == 4:
        outer, inner = _entity_types(rows, 2), _entity_types(rows, 3)
        if outer and inner is not None and (not inner or inner & outer):
            return 3  # GermEval's last column has only the entities inside other entities
    return shape.width


def _entity_types(rows: list[list[str]], column: int) -> set[str] | None:
    types = set()
    for row in rows:
        if not (label := _ENTITY_LABEL.fullmatch(row[column])):
            return None
        types.add(label[1])
    return types - {None}


def _named(header: tuple[str, ...], names: tuple[str, ...]) -> int | None:
    return next((header.index(name) + 1 for name in names if name in header), None)
