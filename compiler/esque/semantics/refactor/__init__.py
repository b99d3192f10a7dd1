"""Edits that change how a program is written. One that would change its meaning is refused.

`rename` renames, and `scaffolds` writes new derivative declarations. `expand` replaces one with its
source: `constants` keeps names in the printed gradient, and `splice` joins it to the file.
"""


class Refused(Exception):
    """Says why, for the user."""
