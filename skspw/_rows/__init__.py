"""Where the training rows live, and how a function is summed over them."""
