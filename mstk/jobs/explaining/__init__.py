"""Jobs that describe lesions and explain their uncertainty."""
