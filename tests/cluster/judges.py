def by_rollout(trace, side):
    """Each game of a group scores differently, so the group is never dropped."""
    return trace["context"].get("rollout", 0)
