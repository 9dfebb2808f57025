"""Players that follow a script, and scripts that stand in for part of a player."""
