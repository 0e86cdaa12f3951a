"""Jobs that lead from text to a tuned system, each a list of steps."""
