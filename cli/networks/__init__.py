"""The commands that start from a trained model: analyze and demo."""
