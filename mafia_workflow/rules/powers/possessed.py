"""The Possessed wins with Mafia, and is no killer.

So Mafia neither knows them nor is known to them, and the count for victory takes them for Town.
"""

from mafia_workflow.rules.powers import Power
from mafia_workflow.rules.roles import Role

POWER = Power(seen_as=Role.VILLAGER)
