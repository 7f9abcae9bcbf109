"""What a fit tells: its figures, tests and notes."""
