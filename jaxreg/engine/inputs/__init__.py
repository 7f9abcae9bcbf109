"""What users pass: checks, precision, and the way back to their own arrays."""
