"""How much each subject adds to a model's held-out score."""
