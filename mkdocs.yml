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
extra_javascript: [search.js]
validation: { anchors: warn, omitted_files: warn, unrecognized_links: warn }
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - gallery.md
      - scikit-learn.md
  - Measure a model:
      - labels.md
      - metrics.md
      - scores.md
      - multilabel.md
      - uncertainty.md
      - failures.md
      - fairness.md
      - recipes.md
  - Score files and share results:
      - command-line.md
      - files.md
      - logs.md
      - checks.md
      - reports.md
      - plots.md
      - large-data.md
  - Run models:
      - models.md
      - plugins.md
  - Reference:
      - API: api.md
      - API of other modules: api-modules.md
      - API of the drop-in: api-sklearn.md
      - methods.md
      - performance.md
      - architecture.md
  - Appendices:
      - All timings: timings.md
      - All simulations: simulations.md
plugins:
  - search:
      # Also split at dots, underscores and brackets, so that "threshold" finds `safe_threshold`.
      # An option stays whole, with its dashes, for search.js.
      separator: '(?:[\s_.,:=()\[\]"/]|(?<=\w)(?<!--[\w-]*)-)+'
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/fence_examples.py]
            show_source: false
            show_bases: false
            show_root_toc_entry: false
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
