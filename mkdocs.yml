site_name: xpcf
site_description: The hidden common driver of two climate series, found in a gridded field
strict: true
theme:
  name: material
  font: false
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            inherited_members: true
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Guide: index.md
  - Choosing a method: choosing.md
  - Assumptions and limits: assumptions.md
  - Fields and grids: input.md
  - Time: time.md
  - Missing and damaged values: values.md
  - Series files: series-files.md
  - Command line: command-line.md
  - Clusters: clusters.md
  - Methods: methods.md
  - Benchmarks: benchmarks.md
  - Result format: format.md
  - API: api.md
  - Map of the code: code.md
