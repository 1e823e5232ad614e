"""T1 files, the JSON in which Kernel Tuner, KTT and BAT describe a tuning problem."""
