"""Problem files, T1 files and Kernel Tuner scripts, each translated for the one engine."""
