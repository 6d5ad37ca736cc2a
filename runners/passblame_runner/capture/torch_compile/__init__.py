"""What `torch.compile` generates, and which of its stages brings a failure."""
