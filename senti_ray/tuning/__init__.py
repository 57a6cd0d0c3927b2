"""A sweep: its trials, how the next is chosen, and what it leaves."""
