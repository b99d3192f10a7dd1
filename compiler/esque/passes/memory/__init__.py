"""The last phase: decides where tensors live, and when they are copied and freed.

`conventions` settles how functions pass values, from what `escape` finds. `planning` then walks a
function, asking `ownership` for references and `placement` for memory.
"""

from esque.passes.context import Pass
from esque.passes.memory.planning import plan_memory

PASSES = (Pass("plan-memory", lambda f, context: plan_memory(f, context.group), required=True),)
