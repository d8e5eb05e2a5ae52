# Filter a captioned set with Conceptual Captions' rules, reweight it to undo the filter's bias, and audit it.
#   synth run captions --from my-photos --out data/captioned
stages:
  - stage: ingest
    from: photos

  - stage: filter
    preset: captions
    # Any rule of the preset can be changed or added to:
    # min_side: 224
    # formats: [jpg, png, webp]
    # terms: my-terms.csv
    # unwanted: [a photo of a weapon, a screenshot]

  - stage: reweight
    before: ingest

  - stage: audit
    before: ingest
    after: reweight
    # keywords: [woman, man, nurse, doctor]
