"""From probabilities to who is treated."""
