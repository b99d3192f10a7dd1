"""Times esque against its peers and its targets. Needs Linux, `cc`, JAX and PyTorch."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import compiling
import edits
import gradients
import page
import running
from measure import isolated
from workloads import CASES, LARGEST


def one_core(cases=CASES, draw=False):
    results = isolated(gradients.measure, cases, True)
    if draw:
        page.draw(results)
    return gradients.one_core_report(results)


def two_cores():
    return gradients.two_core_report(isolated(gradients.measure, CASES, False, cores=2))


def editor():
    command = [sys.executable, Path(__file__).with_name("editor.py")]
    lines = subprocess.check_output(command, text=True).splitlines()
    return ["\n".join(["```text", *map(str.rstrip, lines), "```"])]


# Each gives the tables of one section of the page.
SECTIONS = {
    "gradients": one_core,
    "two-cores": two_cores,
    "threads": running.threads,
    "products": running.products,
    "checkpoints": running.checkpoints,
    "first-calls": compiling.first_calls,
    "edits": edits.report,
    "check": compiling.check,
    "scaling": compiling.scaling,
    "editor": editor,
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    choices = f"sections ({', '.join(SECTIONS)}) or workloads ({', '.join(LARGEST)})"
    parser.add_argument("names", nargs="*", help=f"{choices}; by default, all but editor")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    for name in options.names:
        if name not in SECTIONS | LARGEST:
            parser.error(f"{name!r} is none of the {choices}")
        if options.write and name in LARGEST:
            parser.error("--write takes whole sections: name 'gradients', not a workload")
    return options


def main():
    options = parse_arguments()
    names = options.names or [name for name in SECTIONS if name != "editor"]
    sections = SECTIONS | {"gradients": lambda: one_core(draw=options.write)}
    chosen = {name: sections[name] for name in names if name in sections}
    if cases := [case for case in CASES if case.name in names]:
        chosen = {"workloads": lambda: one_core(cases)} | chosen
    # These would hold OpenBLAS to the kernels of another processor.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    print(hardware := page.hardware(), flush=True)
    for name, section in chosen.items():
        with tempfile.TemporaryDirectory() as cache:
            os.environ["ESQUE_CACHE_DIR"] = cache
            body = "\n\n".join(section())
        print(f"\n## {name}\n\n{body}", flush=True)
        if options.write:
            page.write(name, body)
    if options.write and "gradients" in chosen:
        page.write("hardware", hardware)


if __name__ == "__main__":
    main()
