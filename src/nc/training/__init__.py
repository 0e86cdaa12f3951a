"""Training: one loop for every role."""
