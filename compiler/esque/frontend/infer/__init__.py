"""Type inference for one declaration: bidirectional, with unification for what is not written.

declarations  the queries `signature` and `checked`, which drive the rest
zonk          the end: deferred checks, defaults, and final types in the tree
expressions/  a typing rule for each kind of expression
calls/        those for calls, of declared functions and of builtins
signatures/   headers and attributes
core/         what all the rules use
"""
