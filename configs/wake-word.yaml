# A wake word, from nothing to an ONNX model in stages/spotter.
#   synth run wake-word --set kws.words="hey kettle" --out data/wake
stages:
  - stage: kws
    words: [hey computer]
    # noise: kitchen-sounds
    # background: radio
    # negative_clips: data/mined

  - stage: spotter
