"""A stored model, less whatever in it describes fewer than five people."""
