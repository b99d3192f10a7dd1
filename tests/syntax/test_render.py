import re

from esque_syntax.diagnostics import Diagnostic, Fix, Note
from esque_syntax.render import render
from esque_syntax.source import Source, Span


def rendered(text, span, colour=False):
    diagnostic = Diagnostic("E0100", "oops", Span(*span))
    return render(diagnostic, lambda _: Source("m.esq", text), colour)


def test_notes_in_other_declarations_and_files():
    files = {"m.esq": "const A = 1\n\n\n\nconst B = A + lib.C\n", "lib.esq": "\nconst C = 2.0"}
    notes = (
        Note("an integer", Span(10, 11), anchor="A"),
        Note("a float", Span(10, 13), anchor="C"),
        Note("this side", Span(10, 11)),
        Note("nothing converts"),
    )
    fix = Fix.replace("Cast", Span(11, 11), " as f32")
    diagnostic = Diagnostic("E0300", "mixed", Span(12, 13), "here", "use `as`", notes, (fix,))
    homes = {None: ("m.esq", 15), "A": ("m.esq", 0), "C": ("lib.esq", 1)}
    placed = diagnostic.placed(lambda key, span: (homes[key][0], span.shifted(homes[key][1])))
    assert placed.fixes[0].edits[0].span == (26, 26)
    assert render(placed, lambda name: Source(name, files[name])).split("\n") == [
        "error[E0300]: mixed",
        " --> m.esq:5:13",
        "  |",
        "1 | const A = 1",
        "  |           - an integer",
        "...",
        "5 | const B = A + lib.C",
        "  |           - this side",
        "  |             ^ here",
        "  |",
        " ::: lib.esq:2:11",
        "  |",
        "2 | const C = 2.0",
        "  |           --- a float",
        "  |",
        "  = note: nothing converts",
        "  = help: use `as`",
    ]


def test_carets_allow_for_tabs_and_wide_and_combining_characters():
    assert rendered("\t重x̂ 重み", (5, 7)).split("\n")[-1] == "  | " + " " * 8 + "^^^^"


def test_a_long_line_is_cut_around_its_mark():
    *_, line, carets = rendered("a" * 5000 + "!" + "b" * 5000, (5000, 5001)).split("\n")
    assert len(line) < 140 and line.index("!") == carets.index("^")


def test_a_span_of_several_lines_marks_its_first_and_last():
    lines = rendered("x {\n  1\n}\n", (2, 9)).split("\n")
    assert lines[3:] == ["1 | x {", "  |   ^", "2 |   1", "3 | }", "  | ^"]


def test_only_colour_puts_escapes_in_the_output():
    plain, coloured = (rendered("\x1b[2J x", (5, 6), colour) for colour in (False, True))
    assert "\x1b" not in plain and plain != coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain
