"""A reader for each format. All yield the one kind of segment that the decoder translates."""
