"""What the public calls return: immutable, and carrying their own worth."""
