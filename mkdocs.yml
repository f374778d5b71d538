site_name: tallymark
exclude_docs: "*.py"
theme:
  name: material
  font: false  # web fonts would be loaded from another host
  icon: { logo: material/tally-mark-5 }
  features: [navigation.footer, navigation.sections, search.highlight, toc.follow, toc.integrate]
  palette:
    # The theme remembers its first choice for good, so that choice is to follow the system.
    - { media: "(prefers-color-scheme)", primary: blue grey, accent: blue }
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey, accent: blue }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey, accent: blue }
extra: { generator: false }
extra_css: [manual.css]
validation: { anchors: warn, omitted_files: warn, unrecognized_links: warn }
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 4 }
nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - scikit-learn.md
  - Measure a model:
      - labels.md
      - metrics.md
      - scores.md
      - multilabel.md
      - uncertainty.md
      - failures.md
      - recipes.md
  - Files and reports:
      - command-line.md
      - files.md
      - logs.md
      - reports.md
      - plots.md
      - large-data.md
  - Run models:
      - models.md
      - plugins.md
  - Reference:
      # Search ranks by the words of this menu too, and settles ties by the names of the files.
      - "API: score, confusion and more": api.md
      - More names: more-names.md
      - API of other modules: other-modules.md
      - API of the drop-in: drop-in.md
      - details.md
      - methods.md
      - performance.md
      - architecture.md
  - Appendices:
      - Timings: timings.md
      - Simulations: simulations.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/fence_examples.py]
            inherited_members: true
            heading_level: 3
            show_source: false
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            separate_signature: true
            show_overloads: false
            line_length: 90
            filters: public
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
              returns_multiple_items: false
              returns_named_value: false
