"""Workers, devices, seeds, digests and errors. Nothing here knows about games."""
