import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zsp_jax.typelogic import Atom, Function, parse_infix, parse_prefix, passes_count_check, polarized_atoms
from zsp_jax.typelogic.types import NotationError

labels = st.sampled_from(["su", "obj1", "rhd_body", "mod", "app", "det", "→"])
types = st.recursive(
    st.sampled_from(["N", "NP", "SV1", "_"]).map(Atom),
    lambda inner: (
        st.builds(Function, labels, inner, inner)
        | st.builds(lambda label, type_: Function(label, type_, type_), labels, inner)
    ),
    max_leaves=10,
)
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@quick
@given(types)
def test_both_notations_round_trip(type_):
    assert parse_prefix(type_.prefix()) == type_
    assert parse_infix(type_.infix()) == type_


@quick
@given(types, types)
def test_applying_a_function_keeps_the_count_balanced(first, second):
    goal = Atom("S")
    assert passes_count_check([Function("su", first, Function("obj1", second, goal)), first, second], goal)
    assert not passes_count_check([Function("su", first, goal), first], Atom("NP"))


@pytest.mark.parametrize(
    ("prefix", "infix"),
    [
        ("obj1 NP su NP SMAIN", "<NP> obj1 → <NP> su → SMAIN"),
        ("mod NP NP", "[NP → NP] mod"),
        ("→ det N NP NP", "[N → NP] det → NP"),
        ("→ su N S S", "(<N> su → S) → S"),
        ("mod mod S S S", "<[S → S] mod> mod → S"),
    ],
)
def test_notations(prefix, infix):
    assert parse_prefix(prefix).infix() == infix


def test_an_argument_flips_polarity():
    atoms = polarized_atoms(parse_prefix("rhd_body su VNW SSUB mod NP NP"))
    assert " ".join(f"{atom}{'+' if positive else '-'}" for atom, positive in atoms) == "VNW+ SSUB- NP- NP+"


def test_types_are_immutable_values():
    assert len({parse_prefix("mod NP NP"), parse_infix("[NP → NP] mod")}) == 1
    with pytest.raises(AttributeError):
        Atom("N").name = "NP"


@pytest.mark.parametrize("text", ["", "su NP", "NP NP", "su", "[SOS]", "su NP S S"])
def test_malformed_prefix(text):
    with pytest.raises(NotationError, match="not a prefix type"):
        parse_prefix(text)


@pytest.mark.parametrize("text", ["", "<NP> su", "<NP> → S", "[NP] mod", "(NP", "NP NP", "NP →", "su"])
def test_malformed_infix(text):
    with pytest.raises(NotationError, match="not an infix type"):
        parse_infix(text)


@pytest.mark.parametrize(("parse", "step"), [(parse_prefix, "su NP "), (parse_infix, "<NP> su → ")])
def test_depth_is_limited(parse, step):
    assert len(parse(step * 150 + "S").symbols()) == 301
    with pytest.raises(NotationError, match="nested over 200 deep"):
        parse(step * 5000 + "S")
