site_name: lineal
site_description: Linear regression for Python and the command line
site_dir: build/site
use_directory_urls: false # so that the site also opens from a folder
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # so that a page asks no other site for anything
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: false
            show_source: false
            docstring_section_style: list
            docstring_style: google
            docstring_options: {returns_multiple_items: false, returns_named_value: false}

nav:
  - Overview: index.md
  - Start:
      - start/first-model.md
      - start/coming-from.md
      - start/tutorial.md
  - Tasks:
      - Use a model:
          - tasks/predict.md
          - tasks/check.md
          - tasks/explain.md
          - tasks/effects.md
          - tasks/compare.md
          - tasks/tables.md
          - tasks/deploy.md
      - Choose a model:
          - tasks/search.md
          - tasks/penalties.md
          - tasks/errors.md
          - tasks/spread.md
          - tasks/quantiles.md
      - Groups and time:
          - tasks/panels.md
          - tasks/instruments.md
          - tasks/series.md
          - tasks/many-fits.md
          - tasks/rolling.md
      - Data and tools:
          - tasks/refused.md
          - tasks/large-data.md
          - tasks/sgd.md
          - tasks/gpu.md
          - tasks/sklearn.md
  - Reference:
      - reference/api.md
      - reference/command.md
      - reference/fit.md
      - reference/statistics.md
      - reference/predictions.md
      - reference/model.md
      - reference/formulas.md
      - reference/reading.md
      - reference/formats.md
      - reference/not-data.md
      - reference/limits.md
      - reference/model-file.md
  - Internals:
      - internals/architecture.md
      - internals/numerics.md
      - internals/estimators.md
      - internals/sgd.md
      - internals/reading.md
      - internals/heuristics.md
  - speed.md
