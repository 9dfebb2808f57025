"""From a reply to an action, and from a speech to its claims."""
