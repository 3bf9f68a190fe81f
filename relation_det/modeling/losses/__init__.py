"""One matcher and one criterion, over a list of weighted terms."""
