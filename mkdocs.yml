site_name: Synth
site_description: Synthetic data and augmentation that can be traced, made again and measured
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another host
extra_css: [site.css]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Getting started: index.md
  - Tutorials: [wake-word.md, photo-set.md, text-set.md, captioned-set.md]
  - Your data: [inputs.md, tables.md, annotations.md, media.md, splits.md, exports.md]
  - Making data:
      [images.md, audio.md, keywords.md, spotting.md, diffusion.md, scenes.md, text.md, llm.md, teachers.md]
  - Does it help?: [mixing.md, validation.md, tuning.md, gap.md]
  - Curation: [duplicates.md, filters.md, reweighting.md, selection.md, labelling.md, cost.md, embeddings.md]
  - Ways to work: [app.md, notebooks.md, loader.md, recipes.md, functions.md, editors.md]
  - Keeping data: [datasets.md, versions.md, erasure.md, disk.md, storage.md]
  - Speed and scale: [speed.md, gpu.md, scaling.md]
  - Reference: [reference.md, python.md, benchmarks.md, licences.md]
  - Extending Synth: [plugins.md, architecture.md, development.md]
