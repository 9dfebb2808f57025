"""The former name of `fingerprint`, until its two importers have moved."""

from mafia_workflow.config.fingerprint import fingerprint as meaning

__all__ = ["meaning"]
