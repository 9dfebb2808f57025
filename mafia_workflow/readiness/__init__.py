"""Checks that take seconds. Every run makes them before it fetches any weights."""
