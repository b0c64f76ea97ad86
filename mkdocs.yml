site_name: stable-elm
theme:
  name: readthedocs
  highlightjs: false # it would come from the network
  navigation_depth: 2
extra_css: [style.css]
hooks: [docs/mathml.py]
exclude_docs: |
  mathml.py
  __pycache__
validation: {anchors: warn}
markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
nav:
  - index.md
  - Tutorials:
      - tutorial-table.md
      - tutorial-decision.md
      - tutorial-comparison.md
      - tutorial-campaign.md
      - tutorial-plant.md
  - commands.md
  - Tables:
      - tables.md
      - models.md
      - files.md
      - data.md
      - intervals.md
      - units.md
      - streaming.md
  - Studies and experiments:
      - comparing.md
      - papers.md
      - experiments.md
  - Plants and series:
      - system-identification.md
      - control.md
      - soft-sensors.md
      - forecasting.md
  - In service:
      - deployment.md
      - monitoring.md
  - Methods:
      - methods.md
      - methods-decisions.md
      - methods-plants.md
  - More:
      - benchmarks.md
      - api.md
      - model-file.md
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
