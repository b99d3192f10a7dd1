"""What a diagnostic says once inference has found something wrong, and the fixes that it offers.

    mismatches, calls, unknown_names            one kind of error each
    numpy_names, numpy_syntax, numpy_functions  advice for what a NumPy user writes
    typos, fixes                                which name was meant; fixes that several offer

A message of a line or two stays with the rule that reports it.
"""
