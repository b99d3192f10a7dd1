"""Editor features, as plain functions over the database.

They take and return file paths and character offsets, and know nothing of LSP.
"""
