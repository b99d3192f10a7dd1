"""Editor features, as plain functions that present the answers of `esque.semantics`.

They take and return file paths and character offsets, and know nothing of LSP.
"""
