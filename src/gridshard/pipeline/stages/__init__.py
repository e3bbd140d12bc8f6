"""What each job does: one module a stage, so that a job imports only what it needs."""
