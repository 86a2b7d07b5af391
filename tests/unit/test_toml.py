"""The reader and the editor for nodes, judged by tomllib."""

import tomllib

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit.toml_editor import set_key
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit.toml_reader import Document
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support.documents import NAMES, TABLES, VALUES, leaves, toml_text

from nixlops import NixlopsError

PIECES = ["a", "b", ".", " = ", "[", "]", "[[", "]]", "{", "}", ",", "\n", "\n", '"', "'", '"""']
PIECES += ["'''", "\\", "#", "1", "0", "_", "true", "a = 1\n", "[a]\n", "[a.b]\n", "a.b = ", "\r"]


@pytest.mark.parametrize(
    "text",
    [
        's = """\none \\\n   two ""\\u00e9\\t"""""\nl = \'\'\'\\n\'\'\'\'\n',
        "n = [0xff, 0o7, 0b1, +1_000, -0]",
        "[[a]]\nx = 1\n[a.b]\n[[a]]\n[a.b]\nx = 2",
        "[a.b.c]\n[a]\nb.d = 1",
        "a.b = 1\n[a.c]",
    ],
)
def test_valid_text_reads_as_in_tomllib(text):
    assert Document(text).data == tomllib.loads(text)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_text_is_read_or_refused_as_in_tomllib(text):
    try:
        wanted = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        with pytest.raises(NixlopsError, match=r"^line \d+: "):
            Document(text)
    else:
        assert leaves(Document(text).data).keys() == leaves(wanted).keys()


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a = 1\na = 2", 2),
        ("[a]\n\n[a]", 3),
        ("a = {}\n[a.b]", 2),
        ("a = []\n[[a]]", 2),
        ("[a.b]\n[a]\nb.c = 1", 3),
        ('\r\npassword = "hunter2', 2),
        ("a = yes", 1),
        ("a = 01", 1),
        ("a = " + "[" * 5000, 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_malformed_text_is_refused_with_its_line_and_without_its_content(text, line):
    with pytest.raises(NixlopsError, match=rf"^line {line}: ") as refusal:
        Document(text)
    assert "hunter2" not in str(refusal.value)


def test_floats_and_dates_are_copied_as_written():
    text = "a = [1e3, inf, 1979-05-27 07:32:00Z]\n"
    assert set_key(text, ("b",), Document(text).data["a"]) == text + text.replace("a =", "b =")


@settings(max_examples=200)
@given(st.data(), TABLES, st.lists(NAMES, min_size=1, max_size=3).map(tuple), VALUES)
def test_setting_a_key_changes_that_key_alone(data, table, key, value):
    text = data.draw(toml_text(table))
    assert leaves(Document(text).data) == leaves(table)
    try:
        edited = set_key(text, key, value)
    except NixlopsError as error:
        assume("table" not in str(error))
        raise
    others = {path: old for path, old in leaves(table).items() if path[: len(key)] != key}
    assert leaves(tomllib.loads(edited)) == {**others, **leaves(value, key)}
    assert edited.count("# [note") == text.count("# [note")
    assert set_key(edited, key, value) == edited
    assert "\r\n" not in text or "\n" not in edited.replace("\r\n", "")
