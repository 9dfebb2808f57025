"""Probes: a trained side among strangers, beside its step 0. They tell skill at the game from a trick."""
