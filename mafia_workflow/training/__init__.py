"""The training loop, and what it plans, schedules, logs and saves. It knows no backbone by name."""
