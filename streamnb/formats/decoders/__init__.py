"""Records to rows of cells, for each format."""
