"""What learning costs in targeting, and how many people it takes."""
