"""The third phase: shapes loops for vectors and threads, and records on each how it runs.

docs/internals/schedule.md shows each pass at work. Those that reshape loops share `planning`.
"""

from esque.passes.context import Pass
from esque.passes.schedule.collapse import Collapse
from esque.passes.schedule.distribute import Distribute
from esque.passes.schedule.lower_sizes import lower_sizes
from esque.passes.schedule.marks import assign_roles, parallelize, vectorize
from esque.passes.schedule.peel import peel
from esque.passes.schedule.store_rows import StoreRows
from esque.passes.schedule.transpose import Transpose

PASSES = (
    Pass("store-rows", StoreRows.run),
    Pass("distribute", Distribute.run),
    Pass("transpose", Transpose.run),
    Pass("collapse", Collapse.run),
    Pass("peel", peel),
    Pass("lower-sizes", lower_sizes, required=True),
    Pass("roles", assign_roles, required=True),
    Pass("vectorize", vectorize),
    Pass("parallelize", parallelize),
)
