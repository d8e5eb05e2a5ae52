# Real images plus diffusion variations of them, with no copy of a real image among the variations.
#   synth run diffusion --from my-photos --out data/varied
# The model below makes 32x32 images. Replace it with one that suits your photos.
stages:
  - stage: ingest
    from: photos

  - stage: dedup
    method: hash

  - stage: split
    test: 0.2

  # It rejects copies of real images as it goes, and draws again.
  - stage: diffusion
    from: split
    model: google/ddpm-cifar10-32
    views: 2

  # A wider search, and a page of the closest pairs in this stage's folder.
  - stage: regurgitation

  - stage: mix
    real: split
    synthetic: regurgitation
