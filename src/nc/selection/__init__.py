"""From scored candidates to a choice: the n-best list, features, weights, explanations."""
