"""Pictures, videos and the report page."""
