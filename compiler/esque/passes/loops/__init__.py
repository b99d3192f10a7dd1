"""The second phase: moves, merges and skips loops, whatever the machine."""

from esque.passes.context import Pass
from esque.passes.loops.check_hoisting import HoistChecks
from esque.passes.loops.components import Components
from esque.passes.loops.copy_elision import ElideCopies
from esque.passes.loops.cse import share
from esque.passes.loops.fusion import Fuse
from esque.passes.loops.interchange import Interchange
from esque.passes.loops.licm import Hoist
from esque.passes.loops.products import FindProducts
from esque.passes.loops.promote import Promote
from esque.passes.loops.promotion import Localize
from esque.passes.loops.recompute import Recompute, RecomputeViews
from esque.passes.loops.replays import FuseReplays
from esque.passes.loops.scalar_replacement import ReplaceScalars
from esque.passes.loops.scatter_to_gather import ScatterToGather
from esque.passes.loops.skip_zeros import SkipZeros
from esque.passes.loops.tables import ColumnTables, Tables
from esque.passes.loops.tiling import TileSlidingSums
from esque.passes.loops.unroll import Unroll

PASSES = (
    Pass("recompute-views", RecomputeViews.run),
    Pass("unroll", Unroll.run),
    Pass("registers", ReplaceScalars.run),
    Pass("hoist-checks", HoistChecks.run),
    Pass("tables", Tables.run),
    Pass("hoist", Hoist.run),
    Pass("fuse-replays", FuseReplays.run),
    Pass("share", share),
    Pass("recompute", Recompute.run),
    Pass("find-products", FindProducts.run),
    Pass("share", share),
    Pass("scatter-to-gather", ScatterToGather.run),
    Pass("windows", TileSlidingSums.run),
    Pass("localize", Localize.run),
    Pass("promote", Promote.run),
    Pass("interchange", Interchange.run),
    Pass("recompute", Recompute.run),
    Pass("views", ElideCopies.run),
    Pass("fuse", Fuse.run),
    Pass("column-tables", ColumnTables.run),
    Pass("hoist", Hoist.run),
    Pass("sparse", SkipZeros.run),
    Pass("components", Components.run),
)
