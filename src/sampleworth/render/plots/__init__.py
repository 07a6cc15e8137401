"""Pictures drawn by matplotlib, with no use of pyplot and no change to its settings."""
