"""What a file of brackets cannot say about itself."""

from dataclasses import dataclass
from typing import Literal, get_args

LeafForm = Literal["join", "first", "words", "unlabelled", "word-lemma"]
LEAF_FORMS: tuple[LeafForm, ...] = get_args(LeafForm)


@dataclass(frozen=True)
class Dialect:
    """How a treebank writes its leaves and its markup. `leaves` settles what a leaf holds.

    "join" makes (NNP Den Haag) one word, "first" takes the word from (NNS cats cat) and "word-lemma" from
    (NNS cats-cat), "words" reads (NP the cat) as two words, and "unlabelled" reads ((the cat) sat).
    Nodes in `drop_labels` are markup; those in `keep_labels` never are.
    """

    leaves: LeafForm | None = None
    drop_labels: tuple[str, ...] = ()
    keep_labels: tuple[str, ...] = ()
