# What `synth kws yes no` runs. Copy it, change it, and run `synth run my.yaml --out data/mine`.
seed: 0
stages:
  - name: speech
    stage: tts
    words: [yes, no]
    unknown: true
    unknown_times: 2
    per_class: 125
    max_duration: 0.8

  - stage: silence
    count: 125

  - name: clean
    stage: mix
    synthetic: [speech, silence]

  - name: clips
    stage: audio
    from: clean
    views: 16
    label_views: {_unknown_: 8}
    paired: true
    per_class: 2000
    duration: 1
    sample_rate: 16000
    more_effects: [{name: Truncate, p: 0.15}]
    # noise: my-noise-folder
    # effects: [VoiceChange, {name: Reverb, p: 0.5}, {name: BackgroundNoise, p: 1}]
