"""From a finished trial to the average effect."""
