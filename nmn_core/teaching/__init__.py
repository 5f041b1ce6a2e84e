"""Teacher guidance: true values, matching, forcing and the multi-task loss."""
