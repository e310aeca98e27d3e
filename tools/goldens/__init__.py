"""The parts of make_goldens.py."""
