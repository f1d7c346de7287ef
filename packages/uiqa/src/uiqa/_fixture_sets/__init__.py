"""Sets of generated files, which tests ask for by case."""
