"""The guided strategy, and replaying a search on stored results. Neither needs a device."""
