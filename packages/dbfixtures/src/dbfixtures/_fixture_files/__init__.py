"""YAML files of test data, read as the type that the test asks for."""
