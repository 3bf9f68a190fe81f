"""A drawn dataset, and a run through the whole product on it."""
