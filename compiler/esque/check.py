"""Pickles of version 1 look for `Ref` and `Derivation` in `esque.check.types`."""

import sys

from esque.frontend import types

sys.modules[f"{__name__}.types"] = types
