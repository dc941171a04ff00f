"""Web pages, subtitles, Markdown, wiki dumps, and markup in cells. Each result has ¦ between sentences."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tree_strategies import quick

from zsp_jax.errors import InputError
from zsp_jax.text.edits import Edit, EditedText
from zsp_jax.text.markup.pages import MAX_PAGE_DEPTH
from zsp_jax.text.sentences import read_sentences, split_sentences


def shown(text, kind):
    return " ¦ ".join(" ".join(sentence.words) for sentence in split_sentences(text, kind))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("<p>Good tea.</p><P>Bad <EM>cake</EM></P>", "Good tea . ¦ Bad cake"),
        ("Cosy<br>We&#39;d&nbsp;return &amp;amp; stay&hellip;", "Cosy ¦ We 'd return & stay …"),
        ('See <a href="/x?a=1&b=2" rel=me>this</a><!-- no --><script>a<b</script>.', "See this ."),
        ("un<b>fair</b>", "unfair"),
        ("If a<b and c>d, AT&T wins &nosuch; <3", "If a < b and c > d , AT&T wins & nosuch ; < 3"),
        ("Dear <title>, use List<S>", "Dear < title > , use List < S >"),
        ("**It was *very* loud.** _We left._ ~~Not~~ `now`.", "It was very loud . ¦ We left . ¦ Not now ."),
        ("Read [the map](https://example.org/a_(b)) first ![x](a.png).", "Read the map first ."),
        ("## Verdict\nfine soup\n\n---\n\nGo.", "Verdict ¦ fine soup ¦ Go ."),
        (
            "2 * 3 * 4, f**k, *args, a_b_c, __init__, x[i](y)",
            "2 * 3 * 4 , f * * k , * args , a_b_c , __init__ , x [ i ] ( y )",
        ),
    ],
    ids=range(10),
)
def test_only_known_markup_leaves_a_cell(cell, expected):
    assert shown(json.dumps({"text": cell}), "jsonl") == expected


def test_offsets_count_a_cells_markup():
    cell = "<i>Fish</i> &amp; **chips**."
    (sentence,) = split_sentences(json.dumps({"text": cell}), "jsonl")
    assert [cell[start:end] for start, end in sentence.offsets] == ["Fish", "&amp;", "chips", "."]


def test_markdown_gives_its_prose_with_offsets_in_the_file(tmp_path):
    text = (
        "---\ntitle: No\n---\n# Tide *mills* #\nthey **grind. They hum.**\n\n```sh\nrm -r no\n```\n\n* * *\n"
        "> Few are\n> left[^1].\n\n- [x] see [one][a]\n- go home\n\n"
        "| Mill | Age |\n|---|--:|\n\n[a]: https://example.org\n"
    )
    (tmp_path / "a.md").write_text(text)
    sentences = list(read_sentences(tmp_path / "a.md"))
    expected = "Tide mills ¦ they grind . ¦ They hum . ¦ Few are left . ¦ see one ¦ go home ¦ Mill ¦ Age"
    assert " ¦ ".join(" ".join(sentence.words) for sentence in sentences) == expected
    assert all(
        word == text[slice(*span)] for s in sentences for word, span in zip(s.words, s.offsets, strict=True)
    )


def test_a_wiki_dump_gives_titles_and_paragraphs(read):
    dump = (
        '<doc id="3" url="https://example.org/?curid=3" title="The "Ark"">\nThe Ark\n'
        'an &lt;a href="Old%20boat"&gt;old boat&lt;/a&gt; &amp; raft\n'
        '&lt;templatestyles src="x.css" /&gt;\nSection::::History.\n</doc>\n'
    )
    assert [words for _, words in read("wiki_31", dump)] == ["The Ark", "an old boat & raft", "History ."]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<p>Up.<svg><g><text>no</text><div>Down.</div>", "Up . ¦ Down ."),
        ("<noscript>No.</noscript><p>Up.</p><noscript><p>Down.", "Up . ¦ Down ."),
        ("<head><noscript><img>No.</noscript><script src=a /></head><p>Up.", "Up ."),
        (
            '<p>Up<span style="top:0; DISPLAY: none">no</span>.<div hidden><p>No.</div><template>No',
            "Up .",
        ),
        ("<p>Tick <label><input>the box</label> or <my-key>Esc</my-key> now.", "Tick the box or Esc now ."),
        ("<li>one<li>two<table><td>three<td>f<b>ou</b>r</table>", "one ¦ two ¦ three ¦ four"),
        ("<p>We met\nAnna there<br><br>then left", "We met Anna there ¦ then left"),
        ("<div>" * 2_000 + "Deep.", "Deep ."),
    ],
    ids=range(8),
)
def test_a_page_gives_what_a_browser_shows(page, expected):
    assert shown(page, "html") == expected


def test_a_page_that_nests_too_deeply_is_refused():
    with pytest.raises(InputError, match=":2: over .* elements are open"):
        shown("<p>\n" + "<div>" * (MAX_PAGE_DEPTH + 1), "html")


@pytest.mark.parametrize(
    ("subtitles", "expected"),
    [
        (
            "WEBVTT Talk\nKind: captions\n00:01.000 --> 00:02.000\nSit down.\n\n"
            "STYLE\n::cue { color: red }\n\n"
            "NOTEBOOK\n00:03.000 --> 00:04.000\n\t\nNOTE the time.\n\nNOTE no\nnor this\n",
            "Sit down . ¦ NOTE the time .",
        ),
        (
            "1\n00:00:01,000 --> 00:00:02,000\nI went to see\nMary at the\n \n"
            "2\n00:00:03,000 --> 00:00:04,000\nRitz in\n1984",
            "I went to see Mary at the Ritz in 1984",
        ),
        (
            "WEBVTT\n\n00:01.000 --> 00:02.000\n \nso<00:01.500><c> we</c>\n\n"
            "00:02.000 --> 00:02.010\nso we\n \n\n"
            "00:02.010 --> 00:03.000\nso we\nwent<00:02.500><c> home</c>\n",
            "so we went home",
        ),
        (
            "[Script Info]\nScriptType: v4.00+\n\n[Events]\n"
            "Dialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,{\\i1}Well,\\Nsit down.\n",
            "Well , sit down .",
        ),
    ],
    ids=range(4),
)
def test_subtitles_give_what_is_said(subtitles, expected):
    assert shown(subtitles, "subtitles") == expected


@quick
@given(
    st.text("ab", max_size=12),
    st.lists(st.tuples(st.integers(0, 12), st.integers(0, 3), st.text("X", max_size=2))),
)
def test_an_edited_text_knows_where_its_characters_were(original, changes):
    edits = [
        Edit(start, start + size, text) for start, size, text in changes if start + size <= len(original)
    ]
    edited = EditedText(original, edits)
    spans = edited.original_spans((at, at + 1) for at in range(len(edited.text)))
    assert spans == sorted(spans)
    for character, span in zip(edited.text, spans, strict=True):
        assert (
            span in [edit[:2] for edit in edits] if character == "X" else original[slice(*span)] == character
        )


_PIECES = [
    *"*_`[]()<>&#|-\n \\",
    "**",
    "<b>",
    "</b>",
    "<br>",
    "&amp;",
    "&#0;",
    "&#32;",
    "](a.b)",
    "word",
    "Hi.",
    "# ",
]


@pytest.mark.filterwarnings("ignore::zsp_jax.errors.ZspWarning")
@quick
@given(st.lists(st.sampled_from(_PIECES), max_size=20).map("".join), st.sampled_from(["text", "sentence"]))
def test_any_mixture_of_markup_gives_words_in_order(tmp_path_factory, cell, cells):
    path = tmp_path_factory.getbasetemp() / "cell.jsonl"
    path.write_text(json.dumps({"text": cell}))
    for sentence in read_sentences(path, cells=cells):
        assert sentence.words and all(map(str.strip, sentence.words))
        assert list(sentence.offsets) == sorted(sentence.offsets) and sentence.offsets[-1][1] <= len(cell)
