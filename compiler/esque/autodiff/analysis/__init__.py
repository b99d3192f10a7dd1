"""`activity` and `aliasing`, both built on `dataflow`, and the `coverage` of tensors by reads."""
