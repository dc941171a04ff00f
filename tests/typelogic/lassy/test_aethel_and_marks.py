import gzip

import pytest
from alpino_examples import CONTROL, QUESTION, alpino_xml

from zsp_jax.cli.main import main
from zsp_jax.typelogic import extract, read_samples

PROOF = """<proof id="1_0.xml">
 <lexicon>
  <lexicon_item id="1"><word>De</word>
   <formula><box dep="det"><impl><atom id="7">n</atom><atom id="3">np</atom></impl></box></formula>
  </lexicon_item>
  <lexicon_item id="2"><word>oude boot</word><formula><atom id="7">n</atom></formula></lexicon_item>
  <lexicon_item id="3"><word>vaart</word>
   <formula><impl><dia dep="su"><atom id="3">np</atom></dia><atom id="0">smain</atom></impl></formula>
  </lexicon_item>
 </lexicon>
<rule name="ie"><formula><atom id="0">smain</atom></formula><premisses><rule/>,<rule/></premisses></rule>
</proof>
"""


def results(tmp_path, xml, **options):
    (tmp_path / "a.xml").write_text(xml)
    return list(extract([tmp_path / "a.xml"], **options))


def test_a_proof_gives_its_types_and_links(tmp_path):
    first, second = results(tmp_path, PROOF * 2)
    net = first.samples[0].net
    assert list(map(str, net.types)) == ["det N NP", "N", "su NP SMAIN"] and net.words[1] == "oude boot"
    assert net.links == ((1, 3), (2, 0), (4, 5)) and second.samples[0].net == net


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("oude boot", "&boot;", "a.xml:6: broken XML: undefined entity"),
        ("<word>De</word>", "", "lexicon item 1 needs a word"),
        ("box", "square", "found <square>"),
        ('<atom id="7">n</atom></formula>', '<atom id="8">n</atom></formula>', "do not form a proof net"),
    ],
)
def test_a_bad_proof_is_named(old, new, message, tmp_path):
    (result,) = results(tmp_path, PROOF.replace(old, new))
    assert not result.samples and message in f"{result.error} {result.failures}"


def test_aethels_own_files_give_the_published_nets(corpora, tmp_path):
    aethel = corpora / "dutch" / "aethel"
    assert main(["extract", str(aethel / "raw_samples"), "-o", str(tmp_path / "ours.jsonl")]) == 0
    ours = {sample.id: sample for sample in read_samples([tmp_path / "ours.jsonl"])}
    with open(tmp_path / "theirs.jsonl", "wb") as theirs:
        for path in aethel.glob("*.nets.jsonl.gz"):
            lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
            theirs.writelines(line for line in lines if line.split(b'"')[3].decode() in ours)
    assert len(ours) == 8 and ours == {
        sample.id: sample for sample in read_samples([tmp_path / "theirs.jsonl"])
    }


def test_marks_stay_with_their_part_and_leave_its_term_alone(tmp_path):
    marks = '--:let:0:" --:let:2:, --:let:4:- --:let:6:.'
    xml = alpino_xml(f"(--:du tag:tsw:1:Ja (nucl:smain su:vnw:3:ik hd:ww:5:kom)) {marks}")
    (plain,), (marked,) = results(tmp_path, xml), results(tmp_path, xml, punctuation=True)
    assert [sample.net.words for sample in marked.samples] == [('"', "Ja", ","), ("ik", "-", "kom", ".")]
    assert list(map(str, marked.samples[1].net.types)) == ["VNW", "_", "su VNW SMAIN", "_"]
    assert [sample.net.format() for sample in marked.samples] == [
        sample.net.format() for sample in plain.samples
    ]


def test_ids_differ_across_compact_corpora(tmp_path):
    numbered = alpino_xml(CONTROL).replace("</alpino_ds>", '<sentence sentid="7">Luns</sentence></alpino_ds>')
    for name in ("a/part.data", "a/rest.data", "b/part.data"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(numbered + alpino_xml(QUESTION))
    assert len({result.id for result in extract([tmp_path])}) == 6
