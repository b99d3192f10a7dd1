"""A function's signature, from its `headers`, its `attributes` and the `derivations` they ask for."""
