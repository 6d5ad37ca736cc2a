"""Renders `templates/`, and keeps values as text. It knows nothing of what they say."""
