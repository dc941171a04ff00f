"""The HTML report in headless Chromium. A script added to the page plays the reader and takes notes."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from browser import needs_browser, read_page

from zsp_jax.parsing.output import write_report
from zsp_jax.trees.tree import Tree

pytestmark = [pytest.mark.slow, needs_browser]

SENTENCES = [
    ["The", "old", "ferry", "left"],
    ["המעבורת", "הישנה", "יצאה", "אתמול"],
    ["古い", "フェリー", "は", "出発"],
    ["<script>window.hacked=1</script>", "<img src=x onerror='window.hacked=1'>", "&amp;", "WWWWW"],
]
READER = """
const texts = elements => elements.map(element => element.textContent);
const set = (id, value) => { $(id).value = value; $(id).dispatchEvent(new Event("input")); };
for (const section of sections) section.style.contentVisibility = "visible";
seen.words = sections.map(section => all(".word", section.querySelector("svg")).map(word => {
  const box = word.getBoundingClientRect();
  return [box.left, box.right, word.textContent];
}));
seen.colours = [".matched", ".extra", ".missed"]
  .map(kind => getComputedStyle(main.querySelector(kind + " path")).stroke);
seen.confidence = texts(all(".confidence", sections[0]));
sections[0].querySelector(".matched path").dispatchEvent(new MouseEvent("mouseover", { bubbles: true }));
seen.pointedAt = texts(all(".inside"));
set("threshold", 0.5);
seen.faded = all(".doubtful", sections[0]).map(phrase => phrase.dataset.confidence);
sections[0].querySelector("summary").click();
seen.cells = all("td[title]", sections[0]).map(cell => getComputedStyle(cell).backgroundColor);
$("worst").click();
seen.order = all("section").map(section => section.dataset.f1);
set("search", "FERRY");
seen.count = $("count").value;
seen.hacked = Boolean(window.hacked);
seen.fetched = performance.getEntriesByType("resource").length;
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    page = folder / "report.html"
    trees = [replace(Tree.from_spans(w, [(0, 3), (1, 3)]), confidence=(1, 0.9, 0.25)) for w in SENTENCES]
    gold_spans = [[(0, 3), (0, 2)], [(0, 3), (1, 3)], [(2, 4)], [(0, 3), (1, 3)]]

    def explain(words):
        return SimpleNamespace(words=words, attention=np.eye(4), chart=np.ones((5, 5)))

    write_report(page, trees, gold=map(Tree.from_spans, SENTENCES, gold_spans), explain=explain)
    return read_page(page, READER)


def test_words_lie_in_reading_order_and_do_not_overlap(seen):
    for index, boxes in enumerate(map(sorted, seen["words"])):
        assert [word for _, _, word in boxes] == SENTENCES[index][:: -1 if index == 1 else 1]
        edges = [edge for left, right, _ in boxes for edge in (left, right)]
        assert edges == sorted(set(edges))


def test_the_page_runs_no_word_and_needs_no_other_file(seen):
    assert not seen["hacked"] and seen["fetched"] == 0


def test_confidence_and_errors_are_shown(seen):
    assert seen["confidence"] == ["0.25", "0.90"]
    assert len(set(seen["colours"])) == 3
    assert len(seen["cells"]) == 16 + 6 and seen["cells"][0] == seen["cells"][5] != seen["cells"][1]


def test_the_controls_work(seen):
    assert seen["pointedAt"] == ["The", "old", "ferry"] * 2
    assert seen["faded"] == ["0.250"]
    assert seen["order"] == ["0.0", "50.0", "100.0", "100.0"]
    assert seen["count"] == "1 of 4 sentences"
