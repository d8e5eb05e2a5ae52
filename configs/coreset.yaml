# The half of a labelled set that is most worth training on, and a measure of whether choosing it paid off.
#   synth run coreset --from my-photos --out data/core
stages:
  - stage: ingest
    from: data

  - stage: split
    test: 0.2

  - stage: select
    keep: 0.5
    # by: [group]  # keeps a floor of rows for each speaker or patient, too

  - stage: cost
    from: select
    # compute_price: 0.05
    # runs: 20
