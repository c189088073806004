"""All that the tool imports: what the two say to each other, and what both must do alike. Nothing here needs torch."""
