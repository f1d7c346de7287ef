"""All use of PyMySQL's undocumented parts. tests/mysql/test_binlog.py fails if they move."""
