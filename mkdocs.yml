site_name: forestall
site_description: Certified optimization models for giving a scarce intervention to people at risk
site_dir: build/site
use_directory_urls: false
strict: true

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/types]
          options:
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            heading_level: 2
            docstring_options: { warnings: false }

hooks: [docs/hooks.py]
exclude_docs: hooks.py

markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight
  - toc: { permalink: true }
