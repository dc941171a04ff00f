import itertools
import random
from dataclasses import replace

import pytest

from zsp_jax.typelogic import Atom, InvalidNet, ProofNet, parse_prefix
from zsp_jax.typelogic.nets import links_of
from zsp_jax.typelogic.terms import Word, type_of
from zsp_jax.typelogic.types import frame_atoms


def net(words, types, goal, links):
    return ProofNet(tuple(words.split()), tuple(map(parse_prefix, types.split(","))), Atom(goal), links)


LUNS = net(
    "Luns weigert kleur te bekennen",
    "N, vc TI su N SMAIN, N, cmp_body INF TI, obj1 N INF",
    "SMAIN",
    ((0, 2), (3, 9), (4, 7), (6, 1), (8, 5)),
)


def test_the_worked_example():
    assert LUNS.format(labels=False) == "weigert (te (bekennen kleur)) Luns"
    assert LUNS.format() == "weigert ◇vc(te ◇cmp_body(bekennen ◇obj1(kleur))) ◇su(Luns)"
    assert LUNS.format(types=True).endswith("◇obj1(kleur{N}))) ◇su(Luns{N})")


def test_the_other_choice_of_links_is_the_other_reading():
    swapped = replace(LUNS, links=((0, 7), (3, 9), (4, 2), (6, 1), (8, 5)))
    assert swapped.format(labels=False) == "weigert (te (bekennen Luns)) kleur"


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (replace(LUNS, links=LUNS.links[1:]), "has no link"),
        (replace(LUNS, links=((2, 0), *LUNS.links[1:])), "from a positive to a negative"),
        (replace(LUNS, links=((0, 1),)), "joins N to TI"),
        (replace(LUNS, links=((0, 2), (4, 2))), "taken"),
        (replace(LUNS, links=((0, 99),)), "does not exist"),
        (replace(LUNS, words=("Luns",)), "1 words but 5 types"),
        (net("erg huis", "mod N N, N", "N", ((1, 0), (2, 3))), "cycle"),
        (net("f", "su _ S", "S", ((1, 2),)), "placeholder"),
        # f (λx. a) x
        (net("f a", "vc su N S obj1 N T, S", "T", ((0, 2), (3, 5), (4, 1))), "not used under"),
        # f x (λx. a)
        (net("f a", "obj1 N vc su N S T, S", "T", ((1, 0), (3, 5), (4, 2))), "outside its λ"),
    ],
)
def test_invalid_nets(broken, cause):
    assert not broken.is_valid()
    with pytest.raises(InvalidNet, match=cause):
        broken.term()


def passes_every_switching(candidate):
    """Danos and Regnier's criterion: whichever premise each par keeps, the graph is a tree."""
    numbers, fresh = itertools.count(), itertools.count(-1, -1)
    edges, pars = list(candidate.links), []

    def unfold(type_, positive):
        if isinstance(type_, Atom):
            return next(numbers)
        node = next(fresh)
        premises = [(node, unfold(type_.argument, not positive)), (node, unfold(type_.result, positive))]
        edges.extend(premises) if positive else pars.append(premises)
        return node

    for type_ in candidate.types:
        unfold(type_, True)
    size = next(numbers) - next(fresh)
    for switching in itertools.product(*pars):
        parts = {}
        for a, b in [*edges, *switching]:
            if b in parts.setdefault(a, {a}):
                return False
            merged = parts[a] | parts.get(b, {b})
            parts.update(dict.fromkeys(merged, merged))
        if len(merged) != size:
            return False
    return True


def test_validity_agrees_with_switchings_and_terms_give_back_their_links():
    lexicon = ["A", "mod A A", "su A su A A", "vc su A A A", "mod mod A A mod A A", "vc su A A su A A"]
    rng, outcomes = random.Random(0), []
    while len(outcomes) < 1500:
        chosen = rng.choices(lexicon, k=rng.randint(1, 4))
        frame = net(" ".join("w" * len(chosen)), ",".join(chosen), "A", ())
        signs = [positive for _, positive in frame_atoms(frame.types, frame.goal)]
        positives, negatives = ([i for i, sign in enumerate(signs) if sign == s] for s in (True, False))
        if len(positives) != len(negatives):
            continue
        rng.shuffle(negatives)
        candidate = replace(frame, links=tuple(zip(positives, negatives, strict=True)))
        outcomes.append(candidate.is_valid())
        assert outcomes[-1] == passes_every_switching(candidate)
        if outcomes[-1]:
            words = [Word(position, type_) for position, type_ in enumerate(frame.types)]
            assert type_of(candidate.term()) == frame.goal
            assert links_of(candidate.term(), words) == candidate.links
    assert 100 < sum(outcomes) < 1400
