"""Games and speeches as datasets for other tools."""
