"""Tables of people: their columns, how their cells are spelt, and the file formats."""
