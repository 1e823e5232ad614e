"""Launching a tuned kernel on a caller's arrays, in the caller's process."""
