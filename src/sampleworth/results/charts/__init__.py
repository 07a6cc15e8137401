"""What each result about a network draws, in the neutral terms of `render.chart`."""
