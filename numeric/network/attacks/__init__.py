"""Small changes of the input that change the output most."""
