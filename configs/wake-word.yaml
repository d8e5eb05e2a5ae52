# A wake word, from nothing to an ONNX model in stages/spotter. Copy this file, and put in your own word.
#   synth run wake-word --out data/wake
stages:
  - stage: kws
    words: [hey computer]
    # noise: kitchen-sounds
    # negative_clips: data/mined

  - stage: spotter
