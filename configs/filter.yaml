# Drop plainly broken images, sounds and texts.
#   synth run filter --from my-files --out data/sound
stages:
  - stage: ingest
    from: files

  - stage: filter
    preset: basic
    # To drop a concept too, describe it or give examples:
    # unwanted: [a screenshot, a drawing]
    # like: examples/unwanted
    # unlike: examples/fine
    # answers: [round-1.csv]
