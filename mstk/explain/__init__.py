"""Where lesions lie, and the regression that says what makes them uncertain."""
