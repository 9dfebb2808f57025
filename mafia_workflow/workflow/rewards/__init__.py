"""The judges that score a finished game."""
