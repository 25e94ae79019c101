"""What is done to cells once they are decoded, whatever their format."""
