site_name: Moyo
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages open from the disk too
theme:
  name: material
  font: false  # it would come from the network
  features: [content.code.copy, navigation.sections, toc.integrate]
extra: {generator: false, polyfills: [assets/iframe-worker.js]}
extra_css: [assets/site.css]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, toc: {permalink: true}]
hooks: [scripts/docs_site.py, scripts/docs_search.py]
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
plugins:
  - search:
      separator: '[\s\-.,:;=()\[\]"/]+'  # no underscore, which would drown a name in its parts
      pipeline: [trimmer]  # without the filter of stop words, which would drop flags such as --by
  - offline
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, show_if_no_docstring: true, members_order: source, heading_level: 3}
nav:
  - Home: index.md
  - concepts.md
  - Tutorials: [tutorials/data.md, tutorials/environment.md, tutorials/log.md, tutorials/game.md, tutorials/go.md]
  - Runs: [runs.md, resuming.md, experiments.md, speed.md, many-devices.md]
  - Scripts: [callbacks.md, agents.md, pytorch.md, forward-models.md, writing-rules.md, migrating.md]
  - Control: [environments.md, rules.md, checking.md, steering.md, logs.md, offline.md]
  - Games: [games.md, more-games.md, indexing.md, records.md, matches.md, chess.md, go.md, katago.md, playing.md]
  - Reference: [flags.md, api.md, formats.md, benchmarks.md, changelog.md, contributing.md]
