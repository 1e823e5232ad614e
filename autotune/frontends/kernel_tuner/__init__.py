"""Running scripts that were written for Kernel Tuner."""
