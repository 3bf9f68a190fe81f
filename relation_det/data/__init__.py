"""Annotation files to records, and records to training samples."""
