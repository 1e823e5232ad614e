"""Verifying and timing on one device, as docs/method.md describes. This runs in a worker."""
