"""From source to binaries. None of this needs a GPU."""
