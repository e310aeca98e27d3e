"""Tiny trained drafters, their targets, and what plain PyTorch drafts with them."""
