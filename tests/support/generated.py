"""Programs of the shapes that generators write, at any size.

Each has `f(x: f64) -> f64`, and its derivative `d`.
"""

F = "fn f(x: f64) -> f64"
KERNEL = "kernel f(x: f64) -> f64"


def each(n, text, between="\n"):
    return between.join(text.format(k=k, next=k + 1) for k in range(n))


def total(n, text):
    return each(n, text, " + ")


def enum(n):
    return f"enum E {{ {each(n, 'V{k}(f64)', ', ')} }}\n"


def struct(n):
    return f"struct S {{ {each(n, 'a{k}: f64', ', ')} }}\n"


# The enum's variant is not known while compiling.
PICK = f"{F} = g(if x > 0 {{ V1(x) }} else {{ V0(x) }})\n"

SHAPES = {
    "terms": lambda n: f"{F} = {total(n, '{k}.5 * x')}",
    "factors": lambda n: f"{F} = {each(n, '(1 + x / {next}000.0)', ' * ')}",
    "lets": lambda n: f"{F} {{\n{each(n, 'let x = sin(x) + {k}')}\nx }}",
    "live lets": lambda n: f"{F} {{\n{each(n, 'let y{k} = sin(x + {k})')}\n{total(n, 'y{k}')} }}",
    "tensor lets": lambda n: (
        f"{F} = g([x, x])\nfn g[N](v: f64[N]) -> f64 {{\n"
        f"{each(n, 'let v = sin(v) .+ {k}.5')}\n+/v }}"
    ),
    "pipeline": lambda n: f"{F} = x\n{each(n, '|> sin')}",
    "nesting": lambda n: f"{F} = {'sin(' * n}x{')' * n}",
    "else ifs": lambda n: f"{F} = {each(n, 'if x < {k} {{ x * x * {k} }} else')} {{ x }}",
    "ifs": lambda n: f"{F} {{\n{each(n, 'let x = if x < {k} {{ x + 2 }} else {{ sin(x) }}')}\nx }}",
    "conditions": lambda n: f"{F} = if {each(n, 'x != {k}', ' && ')} {{ x * x }} else {{ x }}",
    "returns": lambda n: f"{F} {{\n{each(n, 'if x < {k} {{ return x * x * {k} }}')}\nx }}",
    "arms": lambda n: f"{F} = match x as i32 {{\n{each(n, '{k} => x * x * {next},')}\n_ => x }}",
    "variants": lambda n: (
        f"{enum(n)}{PICK}fn g(e: E) -> f64 = match e {{\n{each(n, 'V{k}(v) => v * v * {k},')} }}"
    ),
    "variants and a default": lambda n: (
        f"{enum(n)}{PICK}fn g(e: E) -> f64 = match e {{\n"
        f"{each(n // 2, 'V{k}(v) => v * v * {k},')}\n_ => sin(1.0) + cos(2.0) * tan(3.0) }}"
    ),
    "pairs of variants": lambda n: (
        f"{enum(n)}{PICK}fn g(e: E) -> f64 = match (e, e) {{\n"
        f"{each(n, '(V{k}(a), V{k}(b)) => a * b * {k},')}\n_ => 0 }}"
    ),
    "nested variants": lambda n: (
        f"{enum(n)}{PICK}enum O {{ Some(E), None }}\nfn g(e: E) -> f64 = h(Some(e))\n"
        f"fn h(o: O) -> f64 = match o {{\n{each(n, 'Some(V{k}(v)) => v * v * {k},')}\nNone => 0 }}"
    ),
    "plain variants": lambda n: (
        f"enum E {{ {each(n, 'V{k}', ', ')} }}\n{F} = g(if x > 0 {{ V1 }} else {{ V0 }}, x)\n"
        f"fn g(e: E, x: f64) -> f64 = {total(n, '(match e {{ V{k} => x * x * {k}, _ => x }})')}"
    ),
    "fields": lambda n: (
        f"{struct(n)}{F} = g(S({each(n, 'a{k}: x + {k}', ', ')}))\n"
        f"fn g(s: S) -> f64 = {total(n, 's.a{k} * s.a{k}')}"
    ),
    "assigned fields": lambda n: (
        f"{struct(n)}{KERNEL} {{\nlet mut s = S({each(n, 'x', ', ')})\n"
        f"{each(n, 's.a{k} *= x')}\nsum(s) }}"
    ),
    "parameters": lambda n: (
        f"{F} = g({each(n, 'x + {k}', ', ')})\n"
        f"fn g({each(n, 'p{k}: f64', ', ')}) -> f64 = {total(n, 'p{k} * p{k}')}"
    ),
    "numbers": lambda n: f"{F} = +/(x .* [{each(n, '{k}.25', ', ')}])",
    "elements": lambda n: f"{F} = norm([{each(n, 'x + {k}', ', ')}])",
    "assignments": lambda n: (
        f"{KERNEL} {{\nlet mut v: f64[{n + 1}] = ones({n + 1})\n"
        f"{each(n, 'v[{next}] = sin(v[{k}]) + x')}\n+/v }}"
    ),
    "variables": lambda n: (
        f"{KERNEL} {{\n{each(n, 'let mut y{k} = x; if x < {k} {{ y{k} *= x }}')}\n"
        f"{total(n, 'y{k}')} }}"
    ),
    "loops": lambda n: f"{F} {{\n{each(n, 'let x = iterate(9, x, |s| sin(s) + {k})')}\nx }}",
    "lambdas": lambda n: (
        f"{F} {{\n{each(n, 'let g{k} = |y| sin(y + x + {k})')}\n{total(n, 'g{k}(x)')} }}"
    ),
    "functions": lambda n: (
        f"{each(n, 'fn g{k}(x: f64) -> f64 = sin(x + {k})')}\n{F} = {total(n, 'g{k}(x)')}"
    ),
    "call chain": lambda n: (
        f"{F} = g0(x)\n{each(n, 'fn g{k}(x: f64) -> f64 = sin(g{next}(x)) + x')}\n"
        f"fn g{n}(x: f64) -> f64 = x"
    ),
    "generic chain": lambda n: (
        f"{F} = g0([x, x])\n"
        f"{each(n, 'fn g{k}[T: Float, N](v: T[N]) -> T = sin(g{next}(v)) + v[0]')}\n"
        f"fn g{n}[T: Float, N](v: T[N]) -> T = +/v"
    ),
    "recursive ring": lambda n: (
        f"{F} = g0(x, 7)\nfn g{n}(x: f64, n: i32) -> f64 = g0(x, n)\n"
        + each(
            n, "fn g{k}(x: f64, n: i32) -> f64 = if n < 1 {{ x }} else {{ x * g{next}(x, n-1) }}"
        )
    ),
    "constants": lambda n: f"{each(n, 'const C{k} = {k}.5')}\n{F} = {total(n, 'C{k} * x')}",
    "structs": lambda n: (
        f"{each(n, 'struct S{k} {{ a: f64, b: f64 }}')}\n{F} = {total(n, 'S{k}(x, {k}).a')}"
    ),
    "comments": lambda n: f"{F} {{\n{each(n, '/* {k} */ let x = sin(x)  # step {k}')}\nx }}",
}


def program(shape, n):
    return f"{SHAPES[shape](n)}\n@grad(x)\nfn d(x: f64) -> f64 = f(x)\n"
