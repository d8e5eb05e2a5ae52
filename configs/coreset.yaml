# Select the most useful half of a labelled set, and compare the cost of that with the training time it saves.
#   synth run coreset --from my-photos --out data/core
stages:
  - stage: ingest
    from: data

  - stage: split
    test: 0.2

  - stage: select
    keep: 0.5
    # by: [group]  # also keeps a minimum number of rows for each speaker or patient

  - stage: cost
    from: select
    # compute_price: 0.05
    # runs: 20
