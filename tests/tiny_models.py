"""The real model classes at toy size, with random weights, saved as users' models are."""

import json
import string

import diffusers
import tokenizers
import torch
import transformers

TEXT_WIDTH = 16
BOTH_SIDES = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("ffn_dim", 16), ("attention_heads", 2))
}
WAVE_LAYERS = {
    "conv_dim": [8, 8],
    "conv_stride": [20, 16],
    "conv_kernel": [20, 16],
    "num_conv_pos_embedding_groups": 2,
}


def _clip_text(folder, projected=False):
    letters = [*string.ascii_lowercase, ","]
    words = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    vocabulary = {word: number for number, word in enumerate(words)}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77)
    config = transformers.CLIPTextConfig(
        vocab_size=len(words), bos_token_id=0, eos_token_id=1, projection_dim=TEXT_WIDTH, **_small(TEXT_WIDTH)
    )
    return tokenizer, (transformers.CLIPTextModelWithProjection if projected else transformers.CLIPTextModel)(
        config
    )


def _small(width):
    return {
        "hidden_size": width,
        "intermediate_size": width,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
    }


def _vae():
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    return diffusers.AutoencoderKL(block_out_channels=[8, 8], norm_num_groups=4, **blocks)


def _text_unet(**options):
    return diffusers.UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(8, 16),
        norm_num_groups=4,
        layers_per_block=1,
        attention_head_dim=2,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        **options,
    )


def _saved(pipeline, folder):
    pipeline.save_pretrained(folder)
    return str(folder)


def pixel_model(folder, **options):
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    unet = diffusers.UNet2DModel(
        16, block_out_channels=(8, 8), norm_num_groups=4, layers_per_block=1, **blocks, **options
    )
    return _saved(diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()), folder)


def stable_diffusion(folder, censoring=False):
    from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker

    torch.manual_seed(0)
    (tokenizer, encoder), checker, extractor = _clip_text(folder), None, None
    if censoring:
        vision = {"image_size": 16, "patch_size": 8, **_small(16)}
        checker = StableDiffusionSafetyChecker(
            transformers.CLIPConfig(vision_config=vision, projection_dim=8)
        )
        checker.concept_embeds_weights.data.fill_(-1)
        extractor = transformers.CLIPImageProcessor(size=16, crop_size=16)
    scheduler = diffusers.DDIMScheduler(
        beta_schedule="scaled_linear", beta_end=0.012, clip_sample=False, steps_offset=1
    )
    parts = (
        _vae(),
        encoder,
        tokenizer,
        _text_unet(cross_attention_dim=TEXT_WIDTH),
        scheduler,
        checker,
        extractor,
    )
    return _saved(diffusers.StableDiffusionPipeline(*parts, requires_safety_checker=censoring), folder)


def sdxl(folder):
    torch.manual_seed(0)
    (tokenizer, encoder), (tokenizer_2, encoder_2) = _clip_text(folder), _clip_text(folder, projected=True)
    unet = _text_unet(
        cross_attention_dim=2 * TEXT_WIDTH,
        addition_embed_type="text_time",
        addition_time_embed_dim=4,
        projection_class_embeddings_input_dim=6 * 4 + TEXT_WIDTH,
    )
    scheduler = diffusers.EulerAncestralDiscreteScheduler(beta_end=0.012, timestep_spacing="trailing")
    parts = _vae(), encoder, encoder_2, tokenizer, tokenizer_2, unet, scheduler
    return _saved(diffusers.StableDiffusionXLPipeline(*parts), folder)


def dit(folder):
    torch.manual_seed(0)
    transformer = diffusers.DiTTransformer2DModel(
        2, 8, 4, 8, num_layers=1, sample_size=8, num_embeds_ada_norm=1000
    )
    names = {number: f"thing {number}" for number in range(1000)} | {1: "goldfish, Carassius auratus"}
    _saved(diffusers.DiTPipeline(transformer, _vae(), diffusers.DDPMScheduler()), folder)
    index = folder / "model_index.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"id2label": names}))
    return str(folder)


def clip(folder):
    torch.manual_seed(0)
    tokenizer, encoder = _clip_text(folder)
    vision = {"image_size": 16, "patch_size": 4, **_small(16)}
    config = transformers.CLIPConfig(
        text_config=encoder.config.to_dict(), vision_config=vision, projection_dim=8
    )
    for part in (
        transformers.CLIPModel(config),
        tokenizer,
        transformers.CLIPImageProcessor(size=16, crop_size=16),
    ):
        part.save_pretrained(folder)
    return str(folder)


def vits(folder):
    torch.manual_seed(0)
    folder.mkdir()
    (folder / "vocab.json").write_text(
        json.dumps({c: i for i, c in enumerate("_ " + string.ascii_lowercase)})
    )
    config = transformers.VitsConfig(
        vocab_size=30,
        hidden_size=16,
        num_hidden_layers=1,
        ffn_dim=16,
        flow_size=16,
        upsample_initial_channel=16,
        num_speakers=3,
        speaker_embedding_size=4,
        initializer_range=0.2,
    )
    transformers.VitsModel(config).save_pretrained(folder)
    transformers.VitsTokenizer(
        folder / "vocab.json", pad_token="_", unk_token="_", phonemize=False
    ).save_pretrained(folder)
    return str(folder)


def speecht5(folder):
    """The model's folder and its vocoder's."""
    import sentencepiece

    torch.manual_seed(0)
    folder.mkdir()
    ids = {"bos_id": 0, "pad_id": 1, "eos_id": 2, "unk_id": 3}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([string.ascii_lowercase]),
        model_prefix=folder / "spm",
        model_type="char",
        minloglevel=2,
        **ids,
    )
    config = transformers.SpeechT5Config(
        hidden_size=16, speaker_embedding_dim=4, speech_decoder_postnet_units=8, **BOTH_SIDES
    )
    tokenizer = transformers.SpeechT5Tokenizer(str(folder / "spm.model"))
    transformers.SpeechT5ForTextToSpeech(config).save_pretrained(folder)
    transformers.SpeechT5Processor(transformers.SpeechT5FeatureExtractor(), tokenizer).save_pretrained(folder)
    vocoder = transformers.SpeechT5HifiGan(
        transformers.SpeechT5HifiGanConfig(upsample_initial_channel=16, initializer_range=0.2)
    )
    vocoder.save_pretrained(folder / "vocoder")
    return str(folder), str(folder / "vocoder")


def captioner(folder):
    """BLIP, which completes a caption and has no chat template."""
    torch.manual_seed(0)
    words = [
        "[PAD]",
        "[CLS]",
        "[SEP]",
        "[UNK]",
        "[MASK]",
        *(f"word{letter}" for letter in string.ascii_lowercase),
    ]
    tokenizer = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(words)})
    text = {
        "vocab_size": len(words),
        "bos_token_id": 1,
        "sep_token_id": 2,
        "encoder_hidden_size": 16,
        **_small(16),
    }
    config = transformers.BlipConfig(
        text_config=text, vision_config={"image_size": 16, "patch_size": 8, **_small(16)}
    )
    transformers.BlipForConditionalGeneration(config).save_pretrained(folder)
    images = transformers.BlipImageProcessor(size={"height": 16, "width": 16})
    transformers.BlipProcessor(images, tokenizer).save_pretrained(folder)
    return str(folder)


def resnet(folder, classes):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], id2label=dict(enumerate(classes))
    )
    transformers.ResNetForImageClassification(config).save_pretrained(folder)
    transformers.ConvNextImageProcessor(size=32, image_mean=[0.2] * 3, image_std=[0.3] * 3).save_pretrained(
        folder
    )
    return str(folder)


def audio_classifier(folder, sample_rate):
    torch.manual_seed(0)
    transformers.Wav2Vec2ForSequenceClassification(
        transformers.Wav2Vec2Config(**_small(16), **WAVE_LAYERS)
    ).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=sample_rate).save_pretrained(folder)
    return str(folder)


def _word_tokenizer():
    special = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]
    words = [*special, "a", *(f"word{letter}" for letter in string.ascii_lowercase)]
    vocabulary = {word: number for number, word in enumerate(words)}
    inputs = ["input_ids", "attention_mask"]
    return transformers.BertTokenizer(
        vocab=vocabulary, eos_token="[SEP]", model_max_length=64, model_input_names=inputs
    )


def _with_words(network, folder):
    network.save_pretrained(folder)
    _word_tokenizer().save_pretrained(folder)
    return str(folder)


def bert(folder, kind="BertModel", **options):
    """It knows `a`, and `worda` to `wordz`, as `llama` and `t5` do."""
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=32, **_small(16), **options)
    return _with_words(getattr(transformers, kind)(config), folder)


def llama(folder, overflowing=False):
    """With `overflowing`, its activations are too large for float16."""
    torch.manual_seed(0)
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=32, **_small(16)))
    for weight in network.model.layers[0].mlp.parameters() if overflowing else ():
        weight.data *= 2000
    return _with_words(network, folder)


def chat(folder, family="llama"):
    """It knows every byte, and babbles a few letters, spaces and quotes until it stops."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(letters)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|end|>")
    tokenizer.chat_template = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|end|>{% endfor %}a:"
    sizes = _small(32) | {"num_key_value_heads": 1, "head_dim": 16, "max_position_embeddings": 1024}
    sizes |= {"sliding_window": 9} if family in ("mistral", "gemma3_text") else {}
    tokens = {"vocab_size": 288, "eos_token_id": 256, "bos_token_id": None, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(
        family, **sizes, **tokens, initializer_range=0.2, tie_word_embeddings=False
    )
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    network.get_input_embeddings().weight[:, 0] = 8
    network.generation_config.update(do_sample=True, top_k=8)
    network.lm_head.weight[:, 0] = 0
    network.lm_head.weight[tokenizer.encode('abcdef "<|end|>'), 0] = 3
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def t5(folder):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=32, eos_token_id=2, decoder_start_token_id=0, **sizes)
    return _with_words(transformers.T5ForConditionalGeneration(config), folder)


def whisper(folder):
    torch.manual_seed(0)
    transformers.WhisperModel(transformers.WhisperConfig(d_model=16, **BOTH_SIDES)).save_pretrained(folder)
    transformers.WhisperFeatureExtractor().save_pretrained(folder)
    return str(folder)


def ctc_recogniser(folder):
    torch.manual_seed(0)
    symbols = ["<pad>", "|", *string.ascii_uppercase]
    config = transformers.Wav2Vec2Config(vocab_size=len(symbols), **_small(16), **WAVE_LAYERS)
    transformers.Wav2Vec2ForCTC(config).save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({symbol: i for i, symbol in enumerate(symbols)}))
    return str(folder)


def _flow_vae():
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    return diffusers.AutoencoderKL(
        block_out_channels=[4, 4],
        norm_num_groups=2,
        latent_channels=16,
        scaling_factor=1,
        shift_factor=0,
        **blocks,
    )


def sd3(folder):
    torch.manual_seed(0)
    (tokenizer, encoder), (tokenizer_2, encoder_2) = (_clip_text(folder, projected=True) for _ in range(2))
    transformer = diffusers.SD3Transformer2DModel(
        8, 2, 16, 1, 8, 2, 2 * TEXT_WIDTH, 16, 2 * TEXT_WIDTH, 16, 8
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(shift=3)
    parts = transformer, scheduler, _flow_vae(), encoder, tokenizer, encoder_2, tokenizer_2, None, None
    return _saved(diffusers.StableDiffusion3Pipeline(*parts), folder)


def flux(folder):
    """With distilled guidance, as FLUX.1-dev."""
    torch.manual_seed(0)
    tokenizer, encoder = _clip_text(folder)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 1}
    encoder_2 = transformers.T5EncoderModel(transformers.T5Config(vocab_size=64, **sizes))
    transformer = diffusers.FluxTransformer2DModel(1, 64, None, 1, 1, 8, 1, 16, TEXT_WIDTH, True, (2, 2, 4))
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)
    parts = scheduler, _flow_vae(), encoder, tokenizer, encoder_2, tokenizer, transformer
    return _saved(diffusers.FluxPipeline(*parts), folder)


def qwen_image(folder):
    torch.manual_seed(0)
    vocabulary = {letter: number for number, letter in enumerate(string.ascii_lowercase)}
    tokenizer = transformers.Qwen2Tokenizer(vocab=vocabulary, merges=[], chat_template="{{ messages }}")
    rope = {"rope_type": "default", "mrope_section": [1, 1, 2], "rope_theta": 1e4}
    text = _small(16) | {"vocab_size": 32, "num_key_value_heads": 2, "rope_parameters": rope}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 16}
    encoder = transformers.Qwen2_5_VLForConditionalGeneration(
        transformers.Qwen2_5_VLConfig(text_config=text, vision_config=vision)
    )
    vae = diffusers.AutoencoderKLQwenImage(4, 16, [1, 1], 1, [], [False], 0, 3, [0] * 16, [1] * 16)
    transformer = diffusers.QwenImageTransformer2DModel(2, 64, 16, 1, 8, 1, 16, False, (2, 2, 4))
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True, shift_terminal=0.02)
    return _saved(diffusers.QwenImagePipeline(scheduler, vae, encoder, tokenizer, transformer), folder)
