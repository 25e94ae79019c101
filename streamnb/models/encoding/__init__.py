"""From a row's cells to the codes and hashed keys that the models count."""
