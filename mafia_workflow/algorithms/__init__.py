"""From rewards to advantages, from advantages to weighted samples, and from log-probabilities to a loss."""
