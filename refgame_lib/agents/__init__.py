"""The captioner, its decoder, and the paper's speakers and listener."""
