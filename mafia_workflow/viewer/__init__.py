"""One page for replays, run reports and live games: served on loopback, or written as a single file."""
