"""How each stage's time grows when a generated program is made ten times as long."""

import argparse
import gc
import math
import sys
import time
from pathlib import Path
from statistics import median

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.frontend.database import Database
from esque.passes import Options
from esque.runtime import aot
from esque_syntax import parse_file
from esque_syntax.formatter import format_source
from measure import import_compiler
from tables import duration, table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.generated import SHAPES, program

STAGES = ("parse", "format", "check", "lower", "differentiate", "print", "optimise", "LLVM")
PATH = "<generated>"
ROUNDS = 3
# A program that has taken this long gets no further round.
PATIENCE_SECONDS = 2.0


def stages(text):
    """The work of each of `STAGES`. Each finds that of the earlier ones done."""
    yield lambda: parse_file(text, PATH)
    yield lambda: format_source(text)
    db = Database()
    db.set_text(PATH, text)
    assert all(found.parsed.node for found in db.declarations(PATH))
    yield lambda: db.diagnostics(PATH)
    assert not db.diagnostics(PATH), db.diagnostics(PATH)[0]
    entry = pipeline.Entry(db.resolve(PATH, "d").ref)
    yield lambda: pipeline.lowered(db, entry)
    yield lambda: pipeline.differentiated(db, entry)
    yield lambda: pipeline.gradient_source(db, entry)
    yield lambda: pipeline.optimized(db, Options(), entry)
    (function,) = pipeline.optimized(db, Options(), entry)
    yield aot.Build({"d": function}, "obj", "generated").object


def best_seconds(text, names):
    """The least processor time of each stage."""
    best, start = dict.fromkeys(names, math.inf), time.process_time()
    for _ in range(ROUNDS):
        gc.collect()
        for name, work in zip(names, stages(text)):
            before = time.process_time()
            work()
            best[name] = min(best[name], time.process_time() - before)
        if time.process_time() - start > PATIENCE_SECONDS:
            break
    return best


def summary(stage, growths):
    worst = max(growths, key=growths.get)
    return [stage, f"{median(growths.values()):.0f}×", f"{growths[worst]:.0f}×", worst]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"of {', '.join(SHAPES)}; by default, all")
    parser.add_argument("--size", type=int, default=90, help="of the smaller program")
    parser.add_argument("--until", choices=STAGES, default=STAGES[-1], help="the last stage")
    options = parser.parse_args()
    if unknown := set(options.shapes) - set(SHAPES):
        parser.error(f"there is no shape {unknown.pop()!r}")
    names = STAGES[: STAGES.index(options.until) + 1]
    import_compiler()
    gc.disable()  # or a collection would fall on whichever stage happened to be running
    rows, growths = [], {name: {} for name in names}
    for shape in options.shapes or SHAPES:
        sizes = options.size, 10 * options.size
        small, large = (with_big_stack(best_seconds, program(shape, n), names) for n in sizes)
        for name in names:
            growths[name][shape] = large[name] / small[name]
        growth = (f"{growths[name][shape]:.0f}" for name in names)
        rows.append([shape, *growth, duration(sum(large.values()))])
        print(shape, *map(duration, large.values()), sep="  ", file=sys.stderr)
    print(table(["Shape", *names, "Time of the larger"], rows), end="\n\n")
    print(table(["Stage", "Median", "Most", "For"], [summary(*each) for each in growths.items()]))


if __name__ == "__main__":
    main()
