"""Names, types, shapes and every diagnostic past syntax: from declarations to the typed tree.

What later stages see:   types, tree, facts, builtins
From files to names:     files, outline, sources, names, constants
Checking a declaration:  functions, which drives headers and expressions over one context.Context;
                         expressions sends each kind of node to its module, and solver unifies
Across declarations:     rules, callgraph, flow, expansion, lints, all gathered by diagnose

A declaration is checked against the signatures of others, never their bodies, so an edit to a body
checks only that body again. The exception is a constant with no written type.
"""
