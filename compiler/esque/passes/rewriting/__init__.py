"""What the passes are built from: the base copier, analyses, and ways to cut up a loop."""
