"""What every stage shares: queries, sizes, scalar types, primitives and graph searches."""
