"""CUDA, HIP and CPU devices behind one interface."""
