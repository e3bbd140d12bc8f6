# `make docs` builds the site into site/. Paths in `nav` start at the repository's root: see the hooks.
site_name: gridshard
hooks: [docs/tools/site_hooks.py]
strict: true
use_directory_urls: false  # so that the pages open without a server; search needs `mkdocs serve`
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /examples/*/README.md

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the web; Pygments colours the code instead
  navigation_depth: 3
extra_css: [docs/tools/site.css]
plugins: [search]
markdown_extensions:
  - toc: {permalink: true}
  - codehilite: {guess_lang: false, noclasses: true, nobackground: true}

nav:
  - Home: README.md
  - Contents: docs/README.md
  - Getting started:
      - docs/getting-started/install.md
      - docs/getting-started/first-dataset.md
      - docs/getting-started/first-forecast.md
  - Guides:
      - docs/guides/global-forecast.md
      - docs/guides/downscaling.md
      - docs/guides/nowcasting.md
      - docs/guides/stations.md
      - docs/guides/climate-models.md
      - docs/guides/limited-area.md
      - docs/guides/fine-tuning.md
      - docs/guides/training.md
      - docs/guides/forecasting.md
      - docs/guides/scoring.md
      - docs/guides/damaged-data.md
      - docs/guides/cluster.md
      - docs/guides/buckets.md
      - docs/guides/other-tools.md
      - docs/guides/workflow.md
      - docs/guides/coming-from.md
      - examples/README.md
  - Concepts:
      - docs/concepts/data-model.md
      - docs/concepts/time-and-splits.md
      - docs/concepts/quantities.md
      - docs/concepts/normalization.md
      - docs/concepts/runs.md
      - docs/concepts/glossary.md
  - Reference:
      - Config: docs/reference/config.md
      - Commands: docs/reference/commands.md
      - Python: docs/reference/python.md
      - Adapters: docs/reference/adapters.md
      - docs/reference/limits.md
      - Input:
          - docs/reference/files.md
          - docs/reference/grib.md
          - docs/reference/tables.md
          - docs/reference/grids.md
          - docs/reference/urls.md
      - Preparing:
          - docs/reference/transforms.md
          - docs/reference/regridding.md
          - docs/reference/statistics.md
          - docs/reference/audit.md
      - Datasets:
          - docs/reference/kinds.md
          - docs/reference/storage.md
          - docs/reference/loaders.md
          - docs/reference/exports.md
          - docs/reference/format.md
      - After training:
          - docs/reference/new-files.md
          - docs/reference/netcdf-output.md
          - docs/reference/scores.md
  - The project:
      - docs/performance.md
      - docs/architecture.md
      - docs/contributing.md
      - CHANGELOG.md
