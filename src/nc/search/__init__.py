"""From sentences to scored hypotheses: the objective, the scorers and the search."""
