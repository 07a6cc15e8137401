"""What a computation may spend, and where it runs."""
