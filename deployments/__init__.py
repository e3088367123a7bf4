"""The Prefect deployments, and the server and runner that execute them."""
