"""What every layer needs: errors, names, paths, and writing files at no loss to the user."""
