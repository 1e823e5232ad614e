"""Choosing a configuration for a device, and taking it into production."""
