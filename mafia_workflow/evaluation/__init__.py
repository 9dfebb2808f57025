"""Whether one player is better than another, and how sure that is."""
