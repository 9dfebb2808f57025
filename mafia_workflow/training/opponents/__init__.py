"""Whom the policy plays against at each step."""
