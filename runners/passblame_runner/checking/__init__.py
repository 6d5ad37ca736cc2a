"""Checks a GPU's launches on other cores, from copies of their memory, while the tests go on."""
