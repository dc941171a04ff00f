"""Read a proof in Æthel's own XML (May 2020), where two atoms are linked if they have the same id."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.limits import MAX_TYPE_DEPTH
from zsp_jax.typelogic.nets import Link, ProofNet
from zsp_jax.typelogic.types import ARROW, UNUSED, Atom, frame_atoms, parse_prefix

_PROOF = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:<\?xml[^>]*+>\s*+)?(?:<!--.*?-->\s*+)*+<proof[\s>]", re.DOTALL)


def is_proof(xml: bytes) -> bool:
    """Say whether XML holds one of Æthel's proofs.

    No document type may come first, so a proof can declare no entity.
    """
    return bool(_PROOF.match(xml))


def parse_proof(xml: bytes, name: str, first_line: int = 1) -> ProofNet:
    """Read one of Æthel's proofs as a net.

    The lexicon has the words, types and links. Of the derivation, only the conclusion is read.
    """
    try:
        proof = ElementTree.fromstring(xml)
    except ElementTree.ParseError as error:
        line = first_line - 1 + error.position[0]
        raise InputError(name, line, f"broken XML: {expat.ErrorString(error.code)}") from None
    except (LookupError, ValueError) as error:
        raise InputError(name, first_line, f"the declared encoding cannot be read ({error})") from None
    try:
        return _net(proof)
    except ZspError as error:
        raise InputError(name, first_line, f"not an Æthel proof: {error}") from None


def _net(proof: Element) -> ProofNet:
    items, conclusion = proof.findall("lexicon/lexicon_item"), proof.find("rule/formula/atom")
    if not items or conclusion is None:
        raise ZspError("expected a lexicon, and a rule that concludes an atom")
    words, types = [], []
    atoms: list[Element] = []
    for item in items:
        word, formula = " ".join(item.findtext("word", "").split()), item.find("formula")
        if not word or formula is None or len(formula) != 1:
            raise ZspError(f"lexicon item {item.get('id')} needs a word and a formula")
        words.append(word)
        types.append(parse_prefix(" ".join(_symbols(formula[0]))))
        atoms += formula.iter("atom")
    goal = Atom(_symbols(conclusion)[0])
    ids = [atom.get("id", "") for atom in (*atoms, conclusion)]
    return ProofNet(tuple(words), tuple(types), goal, _links(frame_atoms(types, goal), ids))


def _symbols(formula: Element, depth: int = 0) -> list[str]:
    """In prefix order. A box stands around the implication that it labels, a diamond around its argument."""
    if depth > MAX_TYPE_DEPTH:
        raise ZspError(f"a formula is nested over {MAX_TYPE_DEPTH} deep")
    name = (formula.text or "").strip()
    if formula.tag == "atom" and re.fullmatch(r"\w+", name) and not len(formula):
        return [name.upper()]
    label = ARROW
    if formula.tag == "box" and len(formula) == 1:
        label, formula = formula.get("dep", ""), formula[0]
    if formula.tag != "impl" or len(formula) != 2:
        raise ZspError(f"expected an atom or an implication of two formulas, but found <{formula.tag}>")
    argument, result = formula
    if argument.tag == "dia" and len(argument) == 1:
        label, argument = argument.get("dep", ""), argument[0]
    return [label, *_symbols(argument, depth + 1), *_symbols(result, depth + 1)]


def _links(atoms: list[tuple[Atom, bool]], ids: list[str]) -> tuple[Link, ...]:
    """An atom without a partner gets no link, and the net then fails its test of validity."""
    positives, negatives = {}, {}
    for number, ((atom, is_positive), id_) in enumerate(zip(atoms, ids, strict=True)):
        if is_positive and atom != UNUSED:
            positives[id_] = number
        elif not is_positive:
            negatives[id_] = number
    return tuple(sorted((positives[id_], negatives[id_]) for id_ in positives.keys() & negatives.keys()))
