"""From our settings to Trinity's, and the checks on both."""
