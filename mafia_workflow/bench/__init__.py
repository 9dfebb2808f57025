"""`mafia bench`: what a step costs, beside what a plain implementation would pay."""
