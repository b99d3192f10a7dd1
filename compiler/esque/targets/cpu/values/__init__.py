"""Code for single values: `scalars`, `sizes`, `heap` references, and the `failures` of each."""
