"""`mafia check`: a few real steps of a config in a scratch folder, and what they say of the whole run."""
