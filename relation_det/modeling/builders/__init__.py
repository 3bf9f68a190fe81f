"""The only readers of the model's config: they build networks, losses and post-processing."""
