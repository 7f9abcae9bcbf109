"""What a student may skip: checks, precision, scaling, stops, batches and derivatives."""
