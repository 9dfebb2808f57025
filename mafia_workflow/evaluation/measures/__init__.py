"""The figures that are computed from a set of games."""
