"""Kernels that GT4Py and DaCe generate: capturing them, tuning them, and putting them back."""
