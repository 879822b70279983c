"""The command that checks a file of claims: verify."""
