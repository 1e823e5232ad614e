"""The commands that explain a kernel or a machine: doctor, inspect and profile."""
