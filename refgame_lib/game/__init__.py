"""The game loop, batches of games as tasks, and the replay of stored games."""
