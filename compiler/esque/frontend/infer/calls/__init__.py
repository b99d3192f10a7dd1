"""The typing rules of calls. `callees` finds what is called, and hands the call to one of these:

`applications` (a declared function), `constructors`, `builtins` or `higher_order` (a builtin that
takes a function). `instantiation` infers generic arguments, and `invocation` recovers from errors.
"""
