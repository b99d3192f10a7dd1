"""`esque explain`."""

from __future__ import annotations

from argparse import Namespace

from esque import explain
from esque.cli.terminal import Status, UsageError


def main(options: Namespace) -> Status:
    titles = explain.titles()
    if options.code is None:
        print("\n".join(f"{code}  {title}" for code, title in titles.items()))
        return Status.OK
    wanted = options.code.upper()
    by_number = (code for code in titles if code[1:] == wanted.zfill(4))
    page = explain.explain(wanted if wanted in titles else next(by_number, wanted))
    if page is None:
        raise UsageError(f"there is no code {options.code}: `esque explain` lists them")
    print(page.rstrip())
    return Status.OK
