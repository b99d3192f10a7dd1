- id: esque-check
  name: esque check
  description: Report type, shape and differentiation errors.
  entry: esque check
  language: python
  files: \.esq$
  require_serial: true
- id: esque-fmt
  name: esque fmt
  description: Format esque files.
  entry: esque fmt
  language: python
  files: \.esq$
