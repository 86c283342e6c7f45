"""The differential test: every solver against a plain second model, on random mixed instances."""
