"""Models behind one interface, and the preprocessing that they need."""
