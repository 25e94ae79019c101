"""`run` and `replay`: one loop that reads, steps and commits, to a folder or in Kafka transactions."""
