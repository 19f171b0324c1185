"""`pytest --zooparity`: finds out why a test has failed."""
