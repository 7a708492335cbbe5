"""Files as people save them, read into columns of numbers, text or dates."""
