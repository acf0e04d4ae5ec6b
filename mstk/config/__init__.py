"""Typed settings: recipes, and the JSON files of model and results folders."""
