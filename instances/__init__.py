"""Instance files, tables and seeded generators."""
