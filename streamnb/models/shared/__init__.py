"""The parts that several models are built from: window, counts, miner and genetic search."""
