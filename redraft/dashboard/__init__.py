"""The dashboard: pages that are rendered on the server, and the report as one file."""
