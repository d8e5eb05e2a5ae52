# Active learning: picks the rows to label next. The data may have some labels already, or none.
#   synth run active --from my-photos --out data/active
# It prints where the sheet to fill in is. For further rounds, copy data/active/recipe.yaml or this file,
# save the filled sheet beside the copy, and add stages like those below. Earlier rounds do not run again.
stages:
  - stage: ingest
    from: data

  - name: round-1
    stage: query
    count: 100

  # - name: answers-1
  #   stage: review
  #   decisions: labels-1.csv

  # - name: round-2
  #   stage: query
  #   count: 100

  # - stage: pseudo-label
