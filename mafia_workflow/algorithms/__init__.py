"""Pure functions: rewards to advantages, and log-probabilities to a loss."""
