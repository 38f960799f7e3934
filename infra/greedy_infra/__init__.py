"""Settings, the blob store, and MLflow's tracking and registry."""
