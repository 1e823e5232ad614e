"""Running one configuration under a vendor's profiler."""
