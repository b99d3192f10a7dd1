"""CEIR: pure, flat, shape-typed SSA with nested blocks.

`values`, `layout`, `nodes` and `labels` are the data. `ops`, `control` and `low` are the operations
with their type rules; `ownership` and `storage` describe planned memory. `builder`, `leafwise` and
`walk` are for passes, and `text` and `verify` for looking at what they make. `interpret` and its
`data` are apart, as they need NumPy.
"""
