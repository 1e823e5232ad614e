"""Running a search: compile ahead, verify, time, record."""
