"""The learners that vote on each row, and the mixer that has the last word."""
