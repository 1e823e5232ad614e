"""Parsing and printing, one file a command."""
