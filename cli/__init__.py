"""The `forestall` command: parse, call one function, render."""
