"""Finds an entry's machine code with as little work as the cache allows.

unchanged sources     -> the fingerprint of the lowered program, and its places
that fingerprint      -> the whole image, so a comment or a new name compiles nothing
otherwise             -> `runtime.separate`, which compiles the functions that changed
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from esque import pipeline
from esque.base.collector import collecting_seldom
from esque.base.stack import with_big_stack
from esque.ir.fingerprint import Fingerprint, SourcePlace
from esque.ir.nodes import Function
from esque.ir.walk import reachable
from esque.passes import Options
from esque.runtime import cache, loader
from esque.runtime.jit import Native


class _Summary(NamedTuple):
    header: Function
    image_key: str
    places: list[SourcePlace]

    def load(self, image: bytes) -> Native:
        return Native(self.header, pickle.loads(image), self.places)


@collecting_seldom()
def of_sources(sources: str, lower: Callable[[], Function], options: Options) -> Native:
    """`sources` must settle what `lower` gives."""
    key = loader.key("sources", f"{options} {sources}")
    if not options.reports and (stored := cache.read(key)):
        summary: _Summary = pickle.loads(stored)
        if image := cache.read(summary.image_key):
            return summary.load(image)
    summary, image = with_big_stack(_compiled, lower(), options)
    cache.write(key, with_big_stack(pickle.dumps, summary))
    return summary.load(image)


@collecting_seldom()
def of_function(function: Function, options: Options) -> Native:
    summary, image = with_big_stack(_compiled, function, options)
    return summary.load(image)


def _compiled(function: Function, options: Options) -> tuple[_Summary, bytes]:
    found = Fingerprint(reachable(function, rules=True))

    def make() -> bytes:
        from esque.runtime.separate import compile_separately

        entry = pipeline.prepared(function, options)
        return pickle.dumps(compile_separately(entry, options, found.places))

    key = loader.key("image", f"{options} {found.digest}")
    header = replace(function, vjp_rule=None, jvp_rule=None)  # which has no body
    image = make() if options.reports else cache.cached(key, make)
    return _Summary(header, key, list(found.places)), image
