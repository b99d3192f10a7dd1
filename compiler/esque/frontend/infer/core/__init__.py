"""What all the typing rules use.

lookup, annotations, definitions  names, written types, and structs and enums
expectations, broadcasting        requiring a type; element-wise operands
sizes                             integer expressions as sizes
patterns, lambdas                 the forms that bind names
kernels                           what may be assigned or borrowed
"""
