"""Names, types, shapes and every diagnostic past syntax: from declarations to the typed tree."""
