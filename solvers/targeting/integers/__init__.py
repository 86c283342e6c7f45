"""Integer variables in targeting, by outer approximation."""
