import codecs

import pytest

from esque_syntax import parse_file, split
from esque_syntax.source import Source, decode


@pytest.mark.parametrize(
    "pieces",
    [
        ["fn a() -> i32 = 1", "fn b() -> i32 { 2 }", "const K = 1;", "dim D = 2", "import a.b"],
        [
            "fn a() -> f32 = x@y",
            "@io @inline\n# why\nfn b() -> f32 = x @ y",
            "@kernel kernel k() {}",
        ],
        ["fn a() -> f32 { (x @y) + x @y }", "struct S { dim: i32 }", "enum E { A }"],
        ['fn a() -> string = "fn b() # /*"', "fn c() -> i32 = '\"' + '#'", "fn d() -> i32 = +/*/m"],
        ["fn a(f: fn(f32) -> f32, dim: i32) -> f32 = dim as f32", "fn dim(kernel: i32) -> i32 = 1"],
    ],
)
@pytest.mark.parametrize("gap", [" ", "\n", "\r", "\r\n\r\n", " # fn x\n", " /* fn /* @y */ z */ "])
def test_chunks_hold_declarations_and_nothing_around_them(pieces, gap):
    text = "\ufeff" + gap + gap.join(pieces) + gap
    chunks = split(text)
    assert [chunk.text for chunk in chunks] == pieces
    assert all(text.startswith(chunk.text, chunk.offset) for chunk in chunks)
    assert parse_file(text).diagnostics == []


@pytest.mark.parametrize("text", ["", " \n", "# only a comment", "/* fn a() */"])
def test_files_without_declarations(text):
    assert split(text) == []


def test_documentation_is_the_hash_lines_directly_above():
    text = (
        "# licence\n\n# One.\n#\n#   Two.\n@io\nfn a() {} # trailing\nfn b() {}\n"
        "  # Indented.\r\n  fn c() {}\n# Apart.\n\nfn d() {}\n@io\n# Between.\nfn e() {}"
    )
    assert [chunk.doc for chunk in split(text)] == [
        "One.\n\n  Two.",
        "",
        "Indented.",
        "",
        "Between.",
    ]


def test_lines_end_only_at_lf_crlf_and_cr():
    source = Source("", "a\u2028\f\x85b\r\nc\rd\n")
    assert [source.line(line) for line in range(4)] == ["a\u2028\f\x85b", "c", "d", ""]
    assert source.position(9) == (2, 0)
    assert [source.offset(1, 99), source.offset(99, 0)] == [8, 11]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_unicode_encodings_are_read_and_written_back(encoding):
    data = "const θ = 1\n".encode(encoding)
    decoded = decode(data)
    assert decoded.text == "const θ = 1\n"
    assert decoded.encode(decoded.text) == data


def test_latin_1_is_harmless_in_a_comment_and_named_elsewhere():
    data = "# café\nconst K = 1".encode("latin-1")
    assert parse_file(decode(data).text).diagnostics == []
    assert decode(data).encode(decode(data).text) == data
    for broken in (
        "const é = 1".encode("latin-1"),
        b'const S = "\xe9"',
        codecs.BOM_UTF16_LE + b"x",
    ):
        assert parse_file(decode(broken).text).diagnostics[0].code == "E0009"
