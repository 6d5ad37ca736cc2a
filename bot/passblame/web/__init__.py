"""HTTP: the webhook, health, metrics and signed downloads."""
