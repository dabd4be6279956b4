"""A file gives the same text however an editor saved it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesson_pipeline.catalog.documents import DocumentError, as_document, read_toml
from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.core.text import decode, decode_log

TEXTS = [
    "é",
    "# Rules\n\n- Don\u2019t \u201cguess\u201d \u2013 it costs 5 €.\n",
    "Größe prüfen: \u201eMaß\u201c\n",  # The last two bytes in Windows-1252 happen to be valid UTF-8.
    "| a | b |\n|---|---|\n| `x` | `{}` \u2013 <b>*[]* |\n" * 30,
    "id;category\n" + "s1;code\n" * 20_000 + "s2;café\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_is_read_as_it_was_saved(encoding):
    assert [decode(text.encode(encoding)) for text in TEXTS] == TEXTS


@given(st.text().filter(lambda text: not text.startswith("\ufeff")))
def test_valid_utf_8_is_never_read_as_anything_else(text):
    assert decode(text.encode()) == text


def test_damage_does_not_turn_utf_8_into_another_encoding():
    data = "café\n".encode() + b"caf\xc3\n"
    assert decode(data, "replace") == "café\ncaf\ufffd\n"
    with pytest.raises(DocumentError, match="not valid UTF-8 at byte 9"):
        as_document(data)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Никогда не удаляйте таблицы.", "cp1251"), ("削除しないでください。", "shift_jis"), ("# Rules", "utf-16-le")],
)
def test_another_encoding_is_refused_and_not_misread(text, encoding):
    with pytest.raises(DocumentError, match="save it as UTF-8"):
        as_document(text.encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_log_may_be_cut_into_chunks_inside_a_character(encoding):
    text = '\ufeff{"a": "é😀"}\n' * 3
    data = text.encode(encoding)
    assert "".join(decode_log(data[at : at + 5] for at in range(0, len(data), 5))) == text


def test_a_file_in_windows_1252_is_edited_in_its_own_encoding():
    saved = SavedText.of(b"# Caf\xe9\r\n\r\nOld.\r\n")
    assert saved.edited("# Café\n\n5 €.\n").as_bytes() == b"# Caf\xe9\r\n\r\n5 \x80.\r\n"
    with pytest.raises(DocumentError, match="cannot hold '→'; save it as UTF-8"):
        saved.edited("a → b").as_bytes()


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("[hook]\ngrader = \u201cjudge\u201d\n", "curly quotes"),
        ('grader = "judge\u201d\nrate = 1', "curly quotes"),
        ('grader = "judge\u201d', "curly quotes"),
        ("rate\u00a0= 0.2\n", "no-break space"),
        ('prompt = "don\u2019t"\nrate =\u00a00.2\n', "no-break space"),
        ('prompt = "don\u2019t" oops\n', r"column 18\)$"),
    ],
)
def test_a_word_processors_character_is_named_where_it_spoils_toml(tmp_path, toml, cause):
    (tmp_path / "a.toml").write_text(toml)
    with pytest.raises(DocumentError, match=cause):
        read_toml(tmp_path / "a.toml")
