"""Linear and mixed-integer programs as matrices, and the libraries that solve them."""
