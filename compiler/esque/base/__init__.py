"""What every stage shares: queries, sizes, scalar types, primitives, graphs and wording."""
