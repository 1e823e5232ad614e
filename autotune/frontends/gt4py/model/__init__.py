"""What runs in a model's own Python. It imports GT4Py, DaCe and NumPy, and nothing of the tuner."""
