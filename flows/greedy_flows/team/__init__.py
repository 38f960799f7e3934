"""A team's Prefect server and workers: deploying flows there, and starting, following and stopping their runs."""
