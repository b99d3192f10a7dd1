"""Element-wise operations."""

from fuzz.generator import production
from fuzz.typed import BOOL, CONDITION, COUNT, FLOAT, FLOATS, INDEX, INTEGERS, NUMBERS

_UNARY = """sin(@) tanh(@) -@ -@ cos(@) exp(tanh(@)) log(2.0.+cos(@)) sqrt(1.5.+sin(@)) erf(@)
    sigmoid(@) softplus(@) gelu(@) relu(@.-0.037) abs(@.-0.041) pow(@,2.0) pow(1.5.+sin(@),1.7)
    expm1(tanh(@)) atan2(@,1.3) log1p(abs(@.+0.013)) clamp(@,-0.53,0.61) tan(sin(@)) sign(@.-0.017)
    lgamma(2.0.+sin(@)) floor(@.+0.3137) ceil(@.+0.3137) round(@.+0.3137) (@.+0.0171).%0.7
    logaddexp(@,0.2) 0.5.*@ @./3.0 @.+0.0 1.0.*@ 0.0.*@ 1.0.-@ polygamma(1,2.0.+sin(@))
    @.*PI"""


def _operands(g, type):
    """Two that broadcast to `type`."""
    sides = [g.expr(type), g.expr(type.of(*type.shape[g.pick(0, g.below(type.rank + 1)) :]))]
    return g.pick(sides, sides[::-1])


@production(FLOATS, weight=3)
def unary(g, type):
    return g.pick(*_UNARY.split()).replace("@", f" {g.expr(type)} ")


@production(NUMBERS, weight=7)
def ring(g, type):
    return g.pick("{} .+ {}", "{} .* {}", "{} .- {}").format(*_operands(g, type))


@production(FLOATS, weight=2)
def float_binary(g, type):
    forms = ["{} ./ (2.0 .+ sin({}))", "max({}, 0.0313 .+ {})", "min({}, 0.0313 .+ {})"]
    return g.pick(*forms, "mul_zero({}, {})").format(*_operands(g, type))


@production(FLOATS, weight=2)
def masked(g, type):
    """The side that is not chosen may be NaN."""
    x, side = g.name(), g.pick("sqrt({})", "log({})", "pow({}, 1.5)", "1.0 ./ {}")
    sides = side.format(x), g.expr(type)
    if type.rank or g.chance(0.3):
        chosen = "select({} .> 0.1137, {}, {})".format(x, *sides)
    else:
        chosen = "if {} > 0.1137 {{ {} }} else {{ {} }}".format(x, *sides)
    return f"let {x} = {g.expr(type)} in {chosen}"


@production(INTEGERS, weight=5)
def integer_binary(g, type):
    a, b = _operands(g, type)
    if g.chance(0.6):
        name = g.pick("min", "max", "bit_and", "bit_or", "bit_xor", "shift_left", "shift_right")
        return f"{name}({a}, {b})"
    return f"{a} {g.pick('./', '.%')} bit_or({b}, 1)"


@production(INTEGERS, weight=2)
def integer_unary(g, type):
    by = g.pick(1, 2, 3, 4, 7, 64)
    forms = ["abs({})", "sign({})", "0 .- {}", f"{{}} ./ {by}", f"{{}} .% {by}", f"{{}} .* {by}"]
    return g.pick(*forms).format(g.expr(type))


@production(INTEGERS, weight=3)
def integer_conversion(g, type):
    source = g.pick(*INTEGERS, BOOL, FLOAT, *[COUNT] * 6 * (not type.rank))
    value = g.expr(type.holding(source))
    return f"{f'({value} .* 9.0 .+ 0.3137)' if source == FLOAT else value} as {type.element}"


@production(FLOATS)
def float_conversion(g, type):
    source = g.pick(*INTEGERS, BOOL, *[COUNT] * 6 * (not type.rank))
    value = g.expr(type.holding(source))
    return f"({value if source == BOOL else f'({value} .% 7)'} as f64) .* {g.expr(type)}"


@production(NUMBERS)
def select(g, type):
    return "select({}, {}, {})".format(g.expr(type.holding(BOOL)), *_operands(g, type))


@production([COUNT], weight=12)
def counting(g, type):
    a, b = g.expr(INDEX), g.expr(INDEX)
    forms = [f"({a} + {b}) % 9", f"{a} * {b} % 7", f"{a} / 2", f"min({a}, {b})", f"{a} + N"]
    return g.pick(*forms, f"abs({a} - {b})", f"bit_and({g.expr(type.holding('i32'))}, 7)")


@production([BOOL], weight=10)
def comparison(g, type):
    element = g.pick(*g.elements[:7], *[COUNT] * 8 * (not type.rank))
    a, b = _operands(g, type.holding(element))
    if element == FLOAT:
        return f"{a} {g.pick('.<', '.>=')} {b} .+ 0.0137"
    if element == COUNT:
        b = g.pick(b, b, "0", "1", f"{b} + 1", f"{g.dim()} - 1")
    return f"{a} .{g.pick('<', '<=', '>', '>=', '==', '!=')} {b}"


@production([BOOL], weight=3)
def logic(g, type):
    forms = ["{} && !{}", "{} || {}"] if type == CONDITION else []
    return g.pick(*forms * 3, "bit_and({}, {})", "bit_xor(!{}, {})").format(*_operands(g, type))
