"""From the options to a model that is ready for the data."""
