"""The second phase: moves, merges and skips loops. docs/internals/loops.md shows each pass."""

from esque.passes.context import Pass
from esque.passes.loops.additions import LiftAdditions
from esque.passes.loops.check_hoisting import HoistChecks
from esque.passes.loops.copy_elision import ElideCopies
from esque.passes.loops.cse import eliminate_common_loops
from esque.passes.loops.fusion import Fuse, FuseRepeats
from esque.passes.loops.interchange import Interchange
from esque.passes.loops.licm import HoistColumns, HoistInvariants
from esque.passes.loops.narrowing import NarrowStates
from esque.passes.loops.products import FindProducts
from esque.passes.loops.recompute import Recompute, RecomputeViews
from esque.passes.loops.scalar_replacement import ReplaceScalars
from esque.passes.loops.skip_zeros import SkipZeros
from esque.passes.loops.tiling import TileSlidingSums
from esque.passes.loops.unroll import Unroll

PASSES = (
    # Lay bare what each nest computes.
    Pass("recompute", RecomputeViews.run),
    Pass("unroll", Unroll.run),
    Pass("replace-scalars", ReplaceScalars.run),
    Pass("hoist-checks", HoistChecks.run),
    Pass("licm", HoistInvariants.run),
    Pass("fuse-repeats", FuseRepeats.run),
    Pass("recompute", Recompute.run),
    # Reshape single nests.
    Pass("find-products", FindProducts.run),
    Pass("cse", eliminate_common_loops),
    Pass("lift-additions", LiftAdditions.run),
    Pass("tile-sliding-sums", TileSlidingSums.run),
    Pass("narrow-states", NarrowStates.run),
    Pass("interchange", Interchange.run),
    # Remove the tensors between nests, and the work that is then repeated.
    Pass("recompute", Recompute.run),
    Pass("elide-copies", ElideCopies.run),
    Pass("fuse", Fuse.run),
    Pass("licm", HoistColumns.run),
    Pass("skip-zeros", SkipZeros.run),
)
