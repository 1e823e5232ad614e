"""Running a plan, and comparing runs over time."""
