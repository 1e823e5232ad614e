"""Writing the choices of ``best`` into files that need no tuner."""
