"""What is counted on a heartbeat: curves, volumes and the summary. No torch."""
