"""From the user's files to the subjects, labels and features of a study."""
