"""The third phase: shapes loops for vectors and threads, and marks them for the back end."""

from esque.passes.context import Pass
from esque.passes.loops.scatter_to_gather import ScatterToGather
from esque.passes.schedule.arithmetic import spell_out_sizes
from esque.passes.schedule.collapse import Collapse
from esque.passes.schedule.columns import Columns
from esque.passes.schedule.distribute import Distribute
from esque.passes.schedule.outputs import Outputs
from esque.passes.schedule.parallelize import parallelize
from esque.passes.schedule.peel import Peel
from esque.passes.schedule.roles import assign_roles
from esque.passes.schedule.transposes import Transposes
from esque.passes.schedule.vectorize import vectorize

PASSES = (
    Pass("outputs", Outputs.run),
    Pass("distribute", Distribute.run),
    Pass("columns", Columns.run),
    Pass("transposes", Transposes.run),
    Pass("collapse", Collapse.run),
    Pass("peel", Peel.run),
    Pass("scatter-to-gather", ScatterToGather.run),
    Pass("peel", Peel.run),
    Pass("arithmetic", spell_out_sizes, required=True),
    Pass("roles", assign_roles, required=True),
    Pass("vectorize", vectorize),
    Pass("parallelize", parallelize),
)
