"""All of AutoELM. ``fit.py`` names its stages."""
