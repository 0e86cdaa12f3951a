"""Jobs of several stages, from text to a tuned system."""
