"""The databases of MLflow and Prefect in GREEDY_HOME, which serve when no team's services are set."""
