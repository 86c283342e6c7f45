"""When waiting pays: sections 3 and 4 of the timing paper, and its claims."""
