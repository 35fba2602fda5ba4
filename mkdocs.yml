site_name: dpfm
site_description: Topics, and topics of topics, in sparse counts
site_dir: build/manual
use_directory_urls: false # so that the pages also open from the disk
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the pages fetch nothing from elsewhere
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

hooks: [tools/manual_hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            # Types are given in words, and `read` describes options that it takes as **options.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            extensions: [tools/manual_docstrings.py]
            filters: ["!^_"]
            members_order: source
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Walk-throughs:
      - Texts: walkthrough-texts.md
      - Groups and times: walkthrough-comparing.md
      - Medication records: walkthrough-medications.md
      - Single cells: walkthrough-cells.md
  - Guide:
      - coming-from.md
      - inputs.md
      - api.md
      - command-line.md
      - showing.md
      - curating.md
      - trust.md
      - effects.md
      - knowledge.md
      - classifier.md
      - large-data.md
      - cluster.md
      - files.md
  - Reference:
      - reference-estimators.md
      - reference-reading.md
      - reference-figures.md
      - reference-commands.md
  - Background:
      - model.md
      - performance.md
      - benchmarks/README.md
      - CHANGELOG.md
      - CONTRIBUTING.md
