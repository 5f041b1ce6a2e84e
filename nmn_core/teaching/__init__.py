"""The teacher, its targets, and how their losses add up."""
