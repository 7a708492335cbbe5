"""Learners for a time to an event. Each models the event and what competes with it."""
