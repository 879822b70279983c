"""Running a user's model: its state, its layers, and how much of it fits at once."""
