"""The rewrites that make a function ready to be differentiated. `steps` lists them in order.

The optimiser does the like for the function itself, but for its gradient that would be too late.
"""
