"""What every layer shares: compiled kernels, their state, the batch of cells, limits and errors."""
