# A keyword data set, from the same stages as the command kws.
#   synth run kws --out data/yes-no
seed: 0
stages:
  - name: speech
    stage: tts
    words: [yes, no]
    unknown: true
    unknown_times: 2
    per_class: 160
    max_duration: 0.8

  - stage: silence
    count: 160

  - name: clean
    stage: mix
    synthetic: [speech, silence]

  - name: clips
    stage: audio
    from: clean
    views: 20
    label_views: {_unknown_: 10}
    paired: true
    per_class: 3200
    duration: 1
    sample_rate: 16000
    more_effects: [{name: Telephone, p: 0.15}]
    # noise: my-noise-folder
    # effects: [VoiceChange, {name: Reverb, p: 0.5}, {name: BackgroundNoise, p: 1}]
