# Weight the rows that a filter kept, to undo its bias.
#   synth run reweight --from data/filtered --out data/weighted
stages:
  - stage: reweight
    from: filtered
    cap: 10
    # If another tool did the filtering, name the rows that it was given:
    # before: unfiltered
