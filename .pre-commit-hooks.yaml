- id: skill-check
  name: skill-check
  description: Fail when a manual cites a command that does not exist.
  language: python
  entry: skill-check
  additional_dependencies: [./skill-check]
  # Renaming a target breaks documents that the commit does not touch.
  always_run: true
  pass_filenames: false
