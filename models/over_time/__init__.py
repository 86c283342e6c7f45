"""When to act: the over-time allocation problem of Shirali, Procaccia and Abebe."""
