"""The back ends, and the description of a machine that they and the passes read."""
