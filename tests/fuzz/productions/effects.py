"""Strings, printing and deliberate run-time errors."""

from fuzz.generator import production
from fuzz.typed import ANYTHING, BOOL, CONDITION, DATA, INDEX, NUMBERS, REAL, STRING, TEXT, Type


@production(ANYTHING, weight=14, prints=True)
def printing(g, type):
    return f"print({g.expr(type)})"


@production(DATA, weight=10, prints=True)
def report(g, type):
    """What is printed has no other use, and must appear all the same."""
    row = g.type(1)
    forms = [
        lambda: f"print_str({g.expr(TEXT)})",
        lambda: f"print_i32({g.expr(Type('i32'))})",
        lambda: f"print_f32({g.expr(REAL)} as f32)",
        lambda: f"print(({g.expr(g.type())}, {g.leaf(TEXT)}))",
        lambda: f"each({g.expr(row.with_axis(0, g.dim()))}, |row| print(row))",
        lambda: f"if {g.expr(CONDITION)} {{ print({g.expr(row)}); }}",
    ]
    return f"{{ {g.pick(*forms)()}; {g.expr(type)} }}"


@production([BOOL], (0,), 2)
def same_string(g, type):
    return f"{g.expr(TEXT)} {g.pick('==', '!=')} {g.expr(TEXT)}"


@production(DATA, weight=0.5)
def match_string(g, type):
    arms = f"{g.literal(STRING)} => {g.expr(type)}, _ => {g.expr(type)}"
    return f"match {g.expr(TEXT)} {{ {arms} }}"


@production(NUMBERS, weight=0.7)
def assertion(g, type):
    """It holds for most arguments."""
    holds = g.pick(f"!({g.leaf(REAL)} > 0.9613)", f"{g.leaf(INDEX)} != {g.pick(3, 4, 17)}")
    return f"{{ assert({holds}, {g.leaf(TEXT)}); {g.expr(type)} }}"


@production(NUMBERS, weight=0.3)
def failure(g, type):
    value, at = g.expr(type), g.leaf(INDEX)
    return g.pick(
        f'if {at} == 3 {{ fail("three") }} else {{ {value} }}',
        f"match {at} {{ n if n != 3 => {value} }}",
        f"{value} .* ((7 / ({at} - 3)) as {type.element})",
    )
