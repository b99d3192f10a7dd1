"""A function's signature, from its `headers`, `attributes` and `derivations`."""
