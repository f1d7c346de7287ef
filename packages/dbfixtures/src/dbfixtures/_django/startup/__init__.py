"""What a test's Python child runs as it starts. It need have neither dbfixtures nor Django."""
