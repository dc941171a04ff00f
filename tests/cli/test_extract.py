import gc
import gzip
import itertools
import json
import re
import tarfile
import tracemalloc
import zipfile
from functools import partial

import pytest
from alpino_examples import CONTROL, MULTI_WORD, NO_COORDINATOR, QUESTION, TYPABLE, alpino_xml

from zsp_jax.cli.main import main
from zsp_jax.errors import InputError
from zsp_jax.treebanks.tagged import read_tagged
from zsp_jax.treebanks.tagged.layout import UNKNOWN_TAG_NAME
from zsp_jax.typelogic import extract, read_samples


@pytest.fixture
def treebank(tmp_path):
    folder = tmp_path / "bank"
    folder.mkdir()
    for number, brackets in enumerate([CONTROL, MULTI_WORD, NO_COORDINATOR]):
        (folder / f"{number}.xml").write_text(alpino_xml(brackets))
    (folder / "._0.xml").write_bytes(b"\0\5\x16")
    (folder / "Makefile").write_text("all:")
    return folder


def archive(folder, name, mode="w:gz"):
    with tarfile.open(folder.parent / name, mode) as tar:
        tar.add(folder, "bank")
    return folder.parent / name


def test_tsv_is_what_prepare_reads(treebank, tmp_path, capsys):
    output, failures = tmp_path / "out.tsv", tmp_path / "failures"
    assert main(["extract", str(treebank), "-o", str(output), "--failures", str(failures)]) == 0
    second = list(read_tagged(output))[1]
    assert second.words == ("Gene Clark", "maakt", "prachtige", "muziek")
    assert second.tags == ("SPEC", "obj1 NP su SPEC SMAIN", "mod NP NP", "NP")
    assert failures.read_text() == "2.xml\ta conjunction has no coordinator\tbank/2.xml:1\n"
    report = capsys.readouterr().err
    assert "2 of 3 sentences fully typed" in report and "1  a conjunction has no coordinator" in report


def test_jsonl_round_trips(treebank, tmp_path):
    output = tmp_path / "out.jsonl"
    main(["extract", str(treebank), "-o", str(output)])
    record = json.loads(output.read_text().splitlines()[1])
    assert list(record) == ["id", "sample", "words", "begin", "types", "goal", "links"]
    assert (record["id"], record["begin"], record["goal"]) == ("1.xml", [0, 2, 3, 4], "SMAIN")
    assert list(read_samples([output])) == [s for result in extract([treebank]) for s in result.samples]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"links": [[1]]}, "pair"), ({"types": ["su N"] * 5}, "prefix"), ({"begin": []}, "equally long")]
    + [({"words": None}, "'words'"), ({"goal": "su N S"}, "atom")],
)
def test_bad_samples_name_their_line(treebank, tmp_path, change, cause):
    line = next(extract([treebank])).samples[0].to_jsonl()
    (tmp_path / "bad").write_text(line + json.dumps(json.loads(line) | change))
    with pytest.raises(InputError, match=f"bad:2: .*{cause}"):
        list(read_samples([tmp_path / "bad"]))


def test_archives_read_like_the_folder(treebank, tmp_path):
    with zipfile.ZipFile(tmp_path / "bank.zip", "w") as zipped:
        for path in sorted(treebank.iterdir()):
            zipped.write(path, f"bank/{path.name}")
    for packed in [archive(treebank, "a.tar.gz"), archive(treebank, "a.tar.xz", "w:xz"), zipped.filename]:
        assert [result[:4] for result in extract([packed])] == [result[:4] for result in extract([treebank])]


def test_nothing_inside_an_archive_is_skipped_in_silence(treebank):
    archive(treebank, "inner.tar.gz").rename(treebank / "inner.tar.gz")
    (treebank / "more.dact").write_bytes(b"\0")
    *sentences, last = extract([archive(treebank, "outer.tar", "w")])
    assert [result.id for result in sentences] == ["0.xml", "1.xml", "2.xml"] * 2
    assert "more.dact: Dact databases" in str(last.error)


def test_a_dact_database_with_a_compact_twin_loses_nothing(tmp_path, capsys):
    for name in ("COMPACT/news.data.dz", "DACT/news.dact"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(gzip.compress(alpino_xml(CONTROL).encode()))
    assert main(["extract", str(tmp_path)]) == 0
    assert capsys.readouterr().err.count("passed over 1 .dact") == 1
    (tmp_path / "DACT/other.dact").write_bytes(b"\0")
    assert main(["extract", str(tmp_path)]) == 1
    assert "other.dact: Dact databases" in capsys.readouterr().err


def test_a_folder_that_links_lead_to_again_is_read_once(treebank):
    (treebank.parent / "same").symlink_to(treebank)
    (treebank / "up").symlink_to("..")
    assert [result.id for result in extract([treebank.parent])] == ["0.xml", "1.xml", "2.xml"]


def test_a_rerun_replaces_its_own_output_but_nobody_elses(treebank, tmp_path, capsys):
    command = ["extract", str(treebank), "-o", str(tmp_path / "out"), "--failures", str(tmp_path / "failed")]
    assert main(command) == main(command) == 0
    (tmp_path / "out").write_text("notes")
    assert main(command) == 1 and "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "out").read_text() == "notes"
    assert main([*command, "--overwrite"]) == 0 and "Luns" in (tmp_path / "out").read_text()


def test_files_with_many_sentences(tmp_path):
    documents = [alpino_xml(CONTROL.replace("Luns", "Zoë")), alpino_xml(QUESTION.replace("Wat", "Wát"))]
    documents[1] = documents[1].replace(
        "</alpino_ds>", '<sentence sentid="p.1.s.2">Wat</sentence></alpino_ds>'
    )
    (tmp_path / "bank").mkdir()
    (tmp_path / "bank/part.data.dz").write_bytes(gzip.compress("".join(documents).encode()))
    bodies = "".join(document.split("\n", 1)[1] for document in documents)
    wrapped = f'<?xml version="1.0" encoding="ISO-8859-1"?>\n<treebank>\n{bodies}</treebank>\n'
    (tmp_path / "all.xml").write_bytes(wrapped.encode("latin-1"))
    results = extract([archive(tmp_path / "bank", "compact.tar", "w"), tmp_path / "all.xml"])
    assert [(result.id, result.samples[0].net.words[0]) for result in results] == [
        *[
            ("part.data.dz#1", "Zoë"),
            ("part.data.dz#p.1.s.2", "Wát"),
            ("all.xml#1", "Zoë"),
            ("all.xml#p.1.s.2", "Wát"),
        ]
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (alpino_xml(CONTROL)[:300], "00.xml:7: broken XML"),
        ("", "00.xml:1: broken XML"),
        ("<html/>", "not Alpino XML"),
        (alpino_xml(CONTROL.replace("su=1:", "su:")), "00.xml:10: no node with content has index 1"),
        (alpino_xml(CONTROL).replace('begin="2" end="3"', ""), "00.xml:11: a node needs whole numbers"),
        (alpino_xml(CONTROL).replace("UTF-8", "nonsense"), "encoding"),
    ],
    ids=range(6),
)
def test_a_broken_file_stops_the_run_unless_it_is_to_be_skipped(treebank, tmp_path, capsys, content, message):
    (treebank / "00.xml").write_text(content)
    assert main(["extract", str(treebank), "-o", str(tmp_path / "out.tsv")]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out.tsv").exists()
    assert main(["extract", str(treebank), "--skip-malformed"]) == 0
    captured = capsys.readouterr()
    assert message in captured.err and "1 broken files" in captured.err
    assert captured.out.count("# id") == 2


@pytest.mark.parametrize(
    ("name", "broken", "whole"),
    [
        ("a.mrg", "(S (N Bats) (V ))", "(S (N Owls) (V hoot))"),
        ("a.conllu", "1\tBats\t_\tX\t_\t_\t7\troot\t_\t_", "1\tOwls\t_\tX\t_\t_\t0\troot\t_\t_"),
    ],
)
def test_broken_trees_of_other_treebanks_can_be_skipped_too(tmp_path, capsys, name, broken, whole):
    (tmp_path / name).write_text(f"{broken}\n\n{whole}\n")
    assert main(["extract", str(tmp_path / name)]) == 1
    assert main(["extract", str(tmp_path / name), "--skip-malformed"]) == 0
    assert capsys.readouterr().out.count("# id") == 1


@pytest.mark.parametrize(("mode", "size"), [("w:gz", -30), ("w", 4096), ("w", 4200)])
def test_an_archive_that_is_cut_short_writes_nothing(treebank, tmp_path, capsys, mode, size):
    path, output = archive(treebank, "cut.tar", mode), tmp_path / "out.tsv"
    path.write_bytes(path.read_bytes()[:size])
    assert main(["extract", str(path), str(treebank), "--skip-malformed", "-o", str(output)]) == 1
    assert capsys.readouterr().err.count("cut.tar") == 1 and not output.exists()


def test_a_cut_archive_leaves_the_earlier_output(treebank, tmp_path, capsys):
    path, output = archive(treebank, "bank.tar", "w"), tmp_path / "out.tsv"
    command = ["extract", str(path), "--workers", "1", "-o", str(output)]
    assert main(command) == 0
    before = output.read_text()
    path.write_bytes(path.read_bytes()[:6000])
    assert main(command) == 1 and "bank.tar: damaged" in capsys.readouterr().err
    assert output.read_text() == before


@pytest.mark.parametrize("suffix", ["mrg", "xml"])
def test_a_folder_with_splits_gives_its_training_sentences(tmp_path, capsys, suffix):
    for split in ("train", "valid", "test"):
        xml = alpino_xml(CONTROL.replace("Luns", f"{split}er"))
        (tmp_path / f"{split}.{suffix}").write_text(xml if suffix == "xml" else f"(S (N {split}er) (V ran))")
    for options, expected in (([], "trainer"), (["--split", "dev"], "valider")):
        assert main(["extract", str(tmp_path), "--workers", "1", *options]) == 0
        printed = capsys.readouterr()
        assert re.findall(r"(?m)^\w+er(?=\t)", printed.out) == [expected] and "reading the" in printed.err
        assert str(tmp_path) not in printed.out
    assert main(["extract", str(tmp_path), "--workers", "1", "--split", "all"]) == 0
    assert capsys.readouterr().out.count("# id") == 3


def test_other_formats_are_refused_by_name(treebank, tmp_path, capsys):
    (tmp_path / "trees.parquet").write_bytes(b"PAR1\x15\xff\x00")
    assert main(["extract", str(tmp_path / "trees.parquet")]) == 1
    assert main(["extract", str(treebank), "-o", str(tmp_path / "out.csv")]) == 1
    unread, unwritten = capsys.readouterr().err.splitlines()
    assert "CoNLL-U" in unread and "--encoding" not in unread and ".tsv or .jsonl" in unwritten


def test_a_tab_in_a_tag_makes_no_third_column(tmp_path, capsys):
    record = {"words": ["Owls", "hoot"], "spans": [[0, 2]], "labels": ["S"], "tags": ["N\tPL", "V"]}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    assert main(["extract", str(tmp_path / "a.jsonl")]) == 0
    assert [line.count("\t") for line in capsys.readouterr().out.splitlines()] == [0, 1, 1, 0]


@pytest.mark.parametrize("name", ["parsed.jsonl", "parsed.trees"])
def test_a_word_too_long_for_the_parser_is_untagged_and_counted(tiny_probe, tmp_path, capsys, name):
    (tmp_path / "in.txt").write_text(f"the ferry waits\n{'a-' * 400}\n")
    command = ["parse", str(tmp_path / "in.txt"), "--input", "tokens", "--preset", tiny_probe]
    assert main([*command, "-o", str(tmp_path / name)]) == main(["extract", str(tmp_path / name)]) == 0
    printed = capsys.readouterr()
    assert "1 untagged" in printed.err and printed.out.endswith(f"a-\t{UNKNOWN_TAG_NAME}\n\n")


@pytest.mark.parametrize(
    "doctype",
    [
        '<!DOCTYPE alpino_ds [<!ENTITY e SYSTEM "{uri}">]>',
        '<!DOCTYPE alpino_ds [<!ENTITY e "EXPANDED">]>',
        '<!DOCTYPE alpino_ds SYSTEM "{uri}">',
    ],
)
def test_entities_are_never_expanded_or_fetched(treebank, tmp_path, capsys, doctype):
    local = tmp_path / "entities.dtd"
    local.write_text('<!ENTITY e "EXPANDED">')
    xml = alpino_xml(CONTROL).replace("<alpino_ds", doctype.format(uri=local.as_uri()) + "<alpino_ds")
    (treebank / "0.xml").write_text(xml.replace("Luns", "Luns&e;"))
    main(["extract", str(treebank)])
    captured = capsys.readouterr()
    assert "0.xml:2: XML entities are not allowed" in captured.err
    assert "EXPANDED" not in captured.out and "Luns" not in captured.out


def test_no_input_is_an_error_that_keeps_the_old_output(tmp_path, capsys):
    output = tmp_path / "out.tsv"
    output.write_text("old")
    assert main(["extract", str(tmp_path), "-o", str(output)]) == 1
    (tmp_path / "empty").mkdir()
    assert main(["extract", str(tmp_path / "empty"), "-o", str(output), "--overwrite"]) == 1
    assert main(["extract", str(tmp_path / "missing"), "-o", str(output)]) == 1
    assert main(["extract", str(output), "-o", str(output)]) == 1
    assert output.read_text() == "old"
    assert "no such file" in capsys.readouterr().err


def test_an_input_is_never_overwritten(treebank):
    assert main(["extract", str(treebank), "-o", str(treebank / "1.xml")]) == 1
    assert (treebank / "1.xml").read_text() == alpino_xml(MULTI_WORD)
    assert main(["extract", str(treebank), "-o", str(treebank / "out.tsv")]) == 0


@pytest.mark.parametrize("name", ["cdb", "qa", "wpspel", "Titaantjes"])
def test_real_treebanks_give_valid_nets(corpora, tmp_path, name):
    results = list(itertools.islice(extract([corpora / f"dutch/alpino/{name}.tar.gz"]), 256))
    assert not any(result.error for result in results)
    lines = [sample.to_jsonl() for result in results for sample in result.samples]
    (tmp_path / "out.jsonl").write_text("".join(lines), encoding="utf-8")
    assert sum(sample.net.is_valid() for sample in read_samples([tmp_path / "out.jsonl"])) == len(lines) > 230


def many_sentences(path, copies):
    path.write_text("".join(map(alpino_xml, TYPABLE)) * copies)
    return path


@pytest.mark.slow
def test_workers_keep_the_order(tmp_path):
    path = many_sentences(tmp_path / "many.xml", 100)
    assert list(extract([path], workers=2)) == list(extract([path]))


def test_memory_does_not_grow_with_the_corpus(tmp_path, request):
    request.addfinalizer(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(700, 10, 10)  # Python's own; the suite's would count cycles that await collection
    peaks = []
    for copies in (50, 200):
        path = many_sentences(tmp_path / "many.xml", copies)
        tracemalloc.start()
        assert sum(1 for _ in extract([path])) == copies * len(TYPABLE)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
