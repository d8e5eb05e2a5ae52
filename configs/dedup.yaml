# Drop copies of images, clips or texts, then hold out a test split that no training row copies.
#   synth run dedup --from my-files --out data/distinct
stages:
  - stage: ingest
    from: files

  - stage: dedup
    # against: my-benchmark
    # conflicts: drop

  - stage: split
    test: 0.2
