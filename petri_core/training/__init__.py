"""The one training loop, with its augmentation and losses, and the heads on frozen features."""
