"""From a view to a prompt."""
