"""What was measured, and the reading and writing of its files."""
