- id: skyiac-validate
  name: skyiac validate
  description: Checks task and volume files, with no credentials, engine or network.
  language: python
  entry: skyiac validate
  types: [yaml]
  exclude: (^|/)\.
  require_serial: true
