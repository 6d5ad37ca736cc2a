"""The reconcile loop, and all that needs the database and GitHub together."""
