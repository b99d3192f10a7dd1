"""CEIR: pure, flat, shape-typed SSA with nested blocks.

`values`, `layout` and `nodes` are the data; `ops` and `control` are the operations with their type
rules; `builder` and `walk` are for passes. The interpreter is apart, as it needs NumPy.
"""
