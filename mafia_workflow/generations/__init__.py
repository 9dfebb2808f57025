"""`mafia exploit`: the sides take turns to train against each other. Each turn is an ordinary run."""
