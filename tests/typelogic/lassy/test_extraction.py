import itertools

import alpino_examples as examples
import pytest

from zsp_jax.typelogic import extract, passes_count_check, read_samples
from zsp_jax.typelogic.lassy.extraction import extract_document
from zsp_jax.typelogic.lassy.sources import Document


def extracted(brackets, **options):
    return extract_document(Document("1.xml", "1.xml", 1, examples.alpino_xml(brackets, **options).encode()))


def only_net(brackets, **options):
    result = extracted(brackets, **options)
    assert (result.error, result.failures, len(result.samples)) == (None, [], 1)
    return result.samples[0].net


CONSTRUCTIONS = {
    "transitive": (
        examples.TRANSITIVE,
        "det N NP, N, obj1 NP su NP SMAIN, det N NP, mod NP NP, N",
        "heeft (T-vormige (een onderbouw)) (Het paviljoen)",
    ),
    "nested modifier": (
        examples.NESTED_MODIFIER,
        "det N NP, mod mod NP NP mod NP NP, mod NP NP, N",
        "thans (λx0.geldende x0) (de rentestand)",
    ),
    "control": (
        examples.CONTROL,
        "N, vc TI su N SMAIN, N, cmp_body INF TI, obj1 N INF",
        "weigert (te (bekennen kleur)) Luns",
    ),
    "relative clause": (
        examples.RELATIVE,
        "det N NP, N, rhd_body su VNW SSUB mod NP NP, mod SSUB SSUB, ADJ, predc ADJ su VNW SSUB",
        "dat (λx0.wel (blijkt nodig x0)) (het werk)",
    ),
    "question": (
        examples.QUESTION,
        "whd_body su VNW SV1 WHQ, obj1 N su VNW SV1, N",
        "Wat (λx0.heeft voorrang x0)",
    ),
    "shared subject": (
        examples.SHARED_SUBJECT,
        "VNW, su VNW SV1, cnj su VNW SV1 cnj su VNW SV1 su VNW SV1, su VNW SV1",
        "en (λx0.glimlacht x0) (λx1.zegt x1) Ze",
    ),
    "shared determiner": (
        examples.SHARED_DETERMINER,
        "det N NP, N, cnj → det N NP NP cnj → det N NP NP → det N NP NP, N",
        "en (λx0.x0 gezin) (λx1.x1 carriere) (λx2.haar x2)",
    ),
    "multi-word unit": (
        examples.MULTI_WORD,
        "SPEC, obj1 NP su SPEC SMAIN, mod NP NP, NP",
        "maakt (prachtige muziek) Gene_Clark",
    ),
    "bare participle": (
        "(--:smain su=1:vnw:0:Ze hd:ww:1:is (vc:ppart su=1 hd:ww:2:gekomen))",
        "VNW, vc WW su VNW SMAIN, WW",
        "is gekomen Ze",
    ),
    "phrasal modifier gap": (
        "(--:whq (whd=1:pp hd:vz:0:Met obj1:vnw:1:wie) (body:sv1 mod=1 hd:ww:2:dans su:vnw:3:je))",
        "obj1 VNW whd_body mod mod SV1 SV1 SV1 WHQ, VNW, su VNW SV1, VNW",
        "Met wie (λx0.x0 (dans je))",
    ),
    "two coordinators": (
        "(--:conj crd:vg:0:zowel cnj:n:1:kat crd:vg:2:als cnj:n:3:hond)",
        "cnj NP cnj NP NP, NP, _, NP",
        "zowel kat hond",
    ),
    "numeral after an article": (
        "(--:np det:lid:0:de det:tw:1:twee hd:n:2:katten)",
        "det N NP, mod NP NP, N",
        "twee (de katten)",
    ),
    "shared modifier": (
        "(--:conj (cnj:np mod=1:adj:0:oude hd:n:1:katten) crd:vg:2:en (cnj:np mod=1 hd:n:3:honden))",
        "mod NP NP, NP, cnj NP cnj NP NP, NP",
        "oude (en katten honden)",
    ),
}


@pytest.mark.parametrize("name", CONSTRUCTIONS)
def test_types_and_terms(name):
    brackets, types, term = CONSTRUCTIONS[name]
    net = only_net(brackets)
    assert ", ".join(map(str, net.types)) == types
    assert net.format(labels=False) == term
    assert passes_count_check(net.types, net.goal)


def test_links_and_decorations():
    assert set(only_net(examples.CONTROL).links) == {(0, 2), (4, 7), (8, 5), (6, 1), (3, 9)}
    assert only_net(examples.RELATIVE).format() == (
        "□mod(dat ◇rhd_body(λx0:su.□mod(wel) (blijkt ◇predc(nodig) ◇su(x0)))) (□det(het) werk)"
    )


def test_discourse_units_are_separate_samples():
    result = extracted("(--:du tag:tsw:0:Ja dlink:vg:2:maar (nucl:smain su:vnw:3:ik hd:ww:4:kom)) --:let:1:,")
    found = [(sample.number, sample.net.words, sample.begin) for sample in result.samples]
    assert found == [(0, ("Ja",), (0,)), (1, ("ik", "kom"), (3, 4))]


def test_older_releases_have_only_pos():
    brackets = "(--:smain su:noun:0:Hij hd:verb:1:woont ld:adv:2:daar svp:part:3:in obj1:noun:4:huis)"
    types = only_net(brackets, tag_attribute="pos").types
    assert ", ".join(map(str, types)) == "VNW, svp VZ ld VNW obj1 N su VNW SMAIN, VNW, VZ, N"


@pytest.mark.parametrize(
    ("brackets", "reason"),
    [
        (examples.NO_COORDINATOR, "no coordinator"),
        ("--:let:0:.", "no phrase"),
        ("(--:smain su=1:n:0:a hd:ww:1:b (vc:pp hd:vz:2:c obj1=1))", "shared outside"),
        ("(--=1:smain hd:ww:0:a vc=1)", "contains itself"),
        ("(--:smain su:n:0:a obj1:n:1:b)", "no head"),
        (
            "(--:conj (cnj:sv1 hd=1:ww:0:a su:n:1:b) crd:vg:2:en (cnj:sv1 hd=1 su:vnw:3:c))",
            "different types",
        ),
        (
            "--:n:99:a".replace("--", "".join(f"(mod:ap hd:adj:{i}:a " for i in range(40)) + "mod"),
            "too large",
        ),
        ("".join(f"(obj1:pp hd:vz:{i}:a " for i in range(1500)) + "obj1:n:1500:b", "too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_untypable_sentences_have_a_reason(brackets, reason):
    result = extracted(brackets + ")" * (brackets.count("(") - brackets.count(")")))
    assert result.samples == [] and reason in result.failures[0]


def test_agreement_with_the_reference_on_a_slice_of_cdb(corpora):
    results = list(itertools.islice(extract([corpora / "dutch/alpino/cdb.tar.gz"]), 1000))
    ours = {(sample.id, sample.begin): sample.net for result in results for sample in result.samples}
    ids = {result.id for result in results}
    reference = read_samples([corpora / "dutch/alpino/cdb.reference.jsonl.gz"])
    pairs = [(sample.net, ours.get((sample.id, sample.begin))) for sample in reference if sample.id in ids]
    same_types = sum(a == b for x, y in pairs if y for a, b in zip(x.types, y.types, strict=True))
    same_links = [x.links == y.links for x, y in pairs if y and x.types == y.types and len(x.words) > 1]
    assert sum(not result.failures for result in results) >= 0.94 * len(results)
    assert same_types >= 0.97 * sum(len(theirs.words) for theirs, _ in pairs)
    assert sum(same_links) >= 0.95 * len(same_links) > 800
    assert all(passes_count_check(net.types, net.goal) for net in ours.values())
