- id: skill-check
  name: skill-check
  description: Fail when a manual cites a command, a file or a test that does not exist.
  language: python
  entry: skill-check
  additional_dependencies: [./skill-check]
  # Renaming a target or a file breaks documents that the commit does not touch.
  always_run: true
  pass_filenames: false
