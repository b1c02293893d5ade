"""Speakers and listeners that the paper does not have, on the same game loop."""
