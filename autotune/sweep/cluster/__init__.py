"""One sweep over many cards: those of this machine, a Ray cluster, or the shards of a job array."""
