"""The second paper: classify each visit, explain it, and test what the explanations track."""
