"""The classifiers, and the parts they share."""
