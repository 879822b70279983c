"""The pulled-back metric at one chunk of inputs."""
