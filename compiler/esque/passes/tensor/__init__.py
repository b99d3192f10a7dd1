"""The first phase: rewrites operations on whole tensors, and then expands them to loops."""

from esque.passes.context import Pass
from esque.passes.tensor.accumulators import accumulate
from esque.passes.tensor.algebra import apply_identities
from esque.passes.tensor.expand import Expand
from esque.passes.tensor.fusion import fuse_elementwise
from esque.passes.tensor.products import pick_products

PASSES = (
    Pass("algebra", apply_identities),
    Pass("accumulate", accumulate),
    Pass("products", pick_products),
    Pass("fuse-elementwise", fuse_elementwise),
    Pass("expand", Expand.run, required=True),
)
