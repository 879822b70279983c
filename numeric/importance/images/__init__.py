"""The metric of images: steep at the pixels of an object, flat on its background."""
