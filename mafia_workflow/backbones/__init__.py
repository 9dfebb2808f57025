"""Where games are played and updates are made: local, Trinity and debug."""
