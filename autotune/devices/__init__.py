"""Compilers and devices, each kind behind one interface."""
