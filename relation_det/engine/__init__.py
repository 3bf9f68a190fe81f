"""Training and scoring runs, on one process or many."""
