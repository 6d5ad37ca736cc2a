"""Jobs: what they are, how they are planned, and the engines that run them."""
