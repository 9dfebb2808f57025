"""From a seed to an episode: who sits where, the one game loop, rewards and traces."""
