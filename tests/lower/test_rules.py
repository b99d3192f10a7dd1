"""Whatever the checker can put in a typed tree has a rule."""

from typing import get_args

from esque.frontend.resolve.builtins import BUILTINS, REWRITTEN
from esque.frontend.types import tree
from esque.lower.frame import RULES

# These are read by the rule of the node that holds them.
HELD = {tree.Builtin, tree.Lambda, tree.Wildcard}


def test_every_node_has_a_rule():
    nodes = {*get_args(tree.Expr), *get_args(tree.Statement)} - HELD - {tree.Invalid}
    assert nodes - RULES.keys() == set()


def test_every_builtin_has_a_rule():
    assert BUILTINS.keys() - REWRITTEN - RULES.keys() == set()
