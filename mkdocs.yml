# `make docs` builds this site into build/site. docs/site/hooks.py adds the pages that are not in docs/.
site_name: zsp-jax
site_description: Zero-shot constituency parsing and syntax-aware BERT pretraining in JAX
site_dir: build/site
use_directory_urls: false  # so that the pages open without a server
strict: true
exclude_docs: |
  /site/*.py
  __pycache__/
extra_css: [site/wide.css]
not_in_nav: /source/
hooks: [docs/site/hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # nothing is fetched from other sites
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/site/fields.py]
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
            filters: ["!^_", "^__call__$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            line_length: 90
            docstring_section_style: list

nav:
  - Home: index.md
  - Tutorials:
      - Find the syntax in a model: tutorials/find-syntax.md
      - Pretrain a tagBERT: tutorials/pretrain.md
      - The parser in your JAX program: tutorials/jax-program.md
      - From texts to findings: tutorials/findings.md
  - Using parsers:
      - parsing.md
      - presets.md
      - input.md
      - search.md
      - The parser in JAX: jax.md
      - Coming from another tool: migrating.md
  - Making parsers:
      - Studying and tuning heads: tuning.md
      - training-parsers.md
      - evaluation.md
      - treebanks.md
      - models.md
  - Pretraining:
      - corpora.md
      - pretraining.md
      - accelerators.md
      - Launch recipes: launching.md
      - finetuning.md
      - minimal-pairs.md
      - proof-nets.md
  - Results:
      - results.md
      - papers.md
  - Reference:
      - glossary.md
      - Limits and your files: limits.md
      - Commands: reference/commands.md
      - api.md
      - zsp_jax: reference/zsp_jax.md
      - zsp_jax.arrays: reference/arrays.md
      - zsp_jax.training: reference/training.md
      - zsp_jax.typelogic: reference/typelogic.md
  - Project:
      - extending.md
      - architecture.md
      - contributing.md
      - changelog.md
      - credits.md
