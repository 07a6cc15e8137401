"""Plain descriptions of what to show, and their terminal, HTML and picture forms."""
