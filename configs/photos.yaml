# A small, unbalanced photo set: drop copies, hold out a test split, fill every class with augmented photos,
# cache a teacher's outputs, measure the gap, and export.
#   synth run photos --from my-photos --out data/photos
stages:
  - stage: ingest
    from: photos

  - stage: dedup

  - stage: split
    test: 0.2

  - name: views
    stage: image
    transforms: [{name: crop, size: 224, scale: [0.35, 1]}, flip, randaugment]
    per_class: 200

  - stage: teacher
    from: split
    model: probe
    temperature: 2
    views: 4

  - stage: mix
    real: split
    synthetic: views
    floor: 200

  - stage: gap
    real: split
    other: views

  - stage: export
    from: mix
