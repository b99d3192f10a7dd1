"""Writes the loops that the schedule phase marked for vectors.

`vectors` writes a whole loop, `groups` its body for one group of lanes, and `rows` a vector loop
inside another. They are built from `reductions`, and from the loads and stores in `lanes`.
"""
