"""What a set of draws is worth, computed on bare arrays."""
