"""The built-in recipes. This folder is installed as ``mstk.recipes``."""
