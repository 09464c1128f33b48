"""Workers: the Celery apps that run the stages, and the upkeep around them."""
