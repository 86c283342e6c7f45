"""One module for each table format, imported on use."""
