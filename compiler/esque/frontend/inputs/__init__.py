"""The input queries, which an edit invalidates. All other queries are computed from them.

`sources` has the queries, `files` cuts a file into `declarations`, and `links` gives it one name.
"""
