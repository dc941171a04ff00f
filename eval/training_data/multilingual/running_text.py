"""Respell a treebank's words as running text has them, since a parser is given both forms."""

from ..nodes import Node, leaf

# By language: the articles, and what each preposition becomes together with them.
_CONTRACTIONS = {
    "es": ("el", {"de": "del", "a": "al"}),
    "pt": (
        "o a os as",
        {"de": "do da dos das", "em": "no na nos nas", "a": "ao à aos às", "por": "pelo pela pelos pelas"},
    ),
    "it": (
        "il lo la l' i gli le",
        {
            "di": "del dello della dell' dei degli delle",
            "a": "al allo alla all' ai agli alle",
            "da": "dal dallo dalla dall' dai dagli dalle",
            "in": "nel nello nella nell' nei negli nelle",
            "su": "sul sullo sulla sull' sui sugli sulle",
        },
    ),
}


def split_compounds(tree: Node) -> None:
    """Make separate words of "a_través_de" and "Nueva_York"."""
    for node in tree.phrases():
        for word in [child for child in node.children if "_" in child.word.strip("_")]:
            node.replace(word, *(leaf(word.label, part) for part in word.word.split("_") if part))


def contract_articles(tree: Node, language: str) -> None:
    """Make (PP del (NP lugar)) of (PP de (NP el lugar)), as the French and Spanish treebanks have it."""
    articles, contractions = _CONTRACTIONS.get(language, ("", {}))
    parents = {child: node for node in tree.phrases() for child in node.children}
    words = tree.leaves()
    for preposition, article in zip(words, words[1:], strict=False):
        forms = contractions.get(preposition.word.lower(), "")
        contraction = dict(zip(articles.split(), forms.split(), strict=False)).get(article.word)
        has_noun = len(parents[article].children) > 1
        if contraction and has_noun and (preposition.label, article.label) == ("ADP", "DET"):
            preposition.word = contraction.capitalize() if preposition.word.istitle() else contraction
            parents[article].replace(article)
