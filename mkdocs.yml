site_name: stable-elm
theme: readthedocs
nav:
  - index.md
  - models.md
  - units.md
  - data.md
  - tables.md
  - intervals.md
  - experiments.md
  - streaming.md
  - control.md
  - system-identification.md
  - soft-sensors.md
  - forecasting.md
  - deployment.md
  - comparing.md
  - methods.md
  - papers.md
  - benchmarks.md
  - model-file.md
  - api.md
  - migrating.md
  - contributing.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
