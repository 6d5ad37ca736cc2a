"""HTTP: the webhook, health, metrics, pages and signed downloads."""
