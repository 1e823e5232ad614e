"""How hard and how portable a tuning space is."""
