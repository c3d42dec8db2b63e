site_name: Moyo
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages open from the disk too
theme: {name: readthedocs, highlightjs: false}
hooks: [scripts/docs_site.py]
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, show_if_no_docstring: true, members_order: source, heading_level: 3}
nav:
  - Home: index.md
  - Tutorials:
      - tutorials/data.md
      - tutorials/environment.md
      - tutorials/game.md
      - tutorials/go.md
  - How-to:
      - runs.md
      - resuming.md
      - experiments.md
      - callbacks.md
      - pytorch.md
      - agents.md
      - forward-models.md
      - environments.md
      - checking.md
      - steering.md
      - offline.md
      - writing-rules.md
      - games.md
      - more-games.md
      - indexing.md
      - records.md
      - chess.md
      - go.md
      - katago.md
      - self-play.md
      - playing.md
      - matches.md
      - speed.md
      - compiling.md
      - many-devices.md
      - asynchronous.md
      - migrating.md
  - Reference:
      - concepts.md
      - glossary.md
      - rules.md
      - flags.md
      - api.md
      - formats.md
      - benchmarks.md
      - changelog.md
      - contributing.md
