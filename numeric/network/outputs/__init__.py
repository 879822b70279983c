"""What a model returns, and the Fisher metric G of the distribution that it describes."""
