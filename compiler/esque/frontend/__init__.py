"""From source text to the typed tree, with every diagnostic past syntax.

Each part imports only those below it:

    database          the facade that everything outside asks
    diagnose          gathers a file's diagnostics
    lints/            warnings about valid code
    interprocedural/  the checks that follow calls
    infer/            type inference, one declaration at a time
    messages/         the wording of diagnostics, their advice and their fixes
    context/          the state of checking one declaration, and its results
    resolve/          what names refer to
    inputs/           files, as declarations that are parsed on demand
    types/            types, unification and the typed tree

A declaration is checked against the signatures of others, never their bodies, so an edit to a body
checks only that body again. The exception is a constant with no written type.
"""
