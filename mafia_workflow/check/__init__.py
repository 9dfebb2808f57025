"""The checks that every run makes before it fetches weights, and the trial run of `mafia check`."""
