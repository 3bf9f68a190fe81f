"""One reader for each annotation format. All yield a `RelationDataset`."""
