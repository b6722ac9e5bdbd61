"""Storage of the training rows, and sums of functions over them."""
