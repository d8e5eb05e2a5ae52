"""Speech outside English: its phonemes, the choice of its voices, their licences, and the check."""

import json
import sys

import pytest

import synth
from synth.engine.generator import Batch
from synth.engine.replay import generator_of
from synth.generators.speech import phonemes, piper, piper_catalogue
from synth.generators.speech.piper_catalogue import REPOSITORY, default_names, hub_pin
from synth.generators.speech.voice_licences import licence_in, restriction
from synth.models.hub import HubFile, NotOffered, fetch

LANGUAGES = """af ar bg bn ca cs cy da de el en es et eu fa fi fr gu he hi hu hy id is it ja ka kk kn ko ku
lb lt lv ml mr ne nl no pl pt ro ru si sk sl sq sr sv sw ta te th tr uk ur uz vi zh"""
"""Those for which Piper has a voice."""
NON_COMMERCIAL = "https://creativecommons.org/licenses/by-nc-sa/4.0/"
WHISPER = "openai/whisper-tiny"


def test_every_language_has_phonemes():
    for language in LANGUAGES.split():
        sounds = {phonemes.pronunciation(number, language) for number in ("3", "20")}
        assert len(sounds - {""}) == 2, language
    assert phonemes.pronunciation("bonjour", "fr") == "bɔ̃ʒˈuʁ"


@pytest.mark.parametrize(
    ("stated", "verdict"),
    [
        ("CC0", None),
        ("CC-BY 4.0", None),
        ("http://creativecommons.org/licenses/by-sa/4.0/", None),
        ("Attribution 4.0 International", None),
        ("http://unlicense.org", None),
        ("AGPLv3", None),
        (NON_COMMERCIAL, "non-commercial"),
        ("CC BY-NC-SA 3.0", "non-commercial"),
        ("Attribution-NonCommercial 4.0", "non-commercial"),
        ("CC0\n    * License: CC BY-NC 4.0", "non-commercial"),
        ("CC0\n    * License: See below", "no licence that is known"),
        ("See URL", "(see https://example.org/mit/apache)"),
        ("https://example.org/license.pdf", "no licence that is known"),
        ("Unknown", "no licence that is known"),
        ("", "(unknown)"),
    ],
)
def test_only_a_stated_open_licence_passes(stated, verdict):
    card = f"## Dataset\n\n* URL: https://example.org/mit/apache\n* License:  {stated}\n\n## Training\n"
    found = restriction(licence_in(card))
    assert verdict in found if verdict else found is None


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Puts voices with empty models on a hub in a folder."""
    hub, catalogue = tmp_path / "hub", {}

    def fetch_here(repository, file, revision=None):
        if not (hub / file).exists():
            raise NotOffered(file)
        return HubFile(hub / file, "revision")

    def offer(name, licence="CC0", speakers=1, **config):
        locale, speaker, quality = name.split("-")
        about = {"language": {"family": locale[:2]}, "num_speakers": speakers}
        catalogue[name] = about | {"key": name, "quality": quality}
        folder = hub / locale[:2] / locale / speaker / quality
        folder.mkdir(parents=True)
        (folder / f"{name}.onnx").touch()
        (folder / f"{name}.onnx.json").write_text(json.dumps(about | {"audio": {}} | config))
        if licence:
            (folder / "MODEL_CARD").write_text(f"* License: {licence}\n")
        (hub / "voices.json").write_text(json.dumps(catalogue))
        return folder / f"{name}.onnx"

    for module in (piper, piper_catalogue):
        monkeypatch.setattr(module, "fetch", fetch_here)
    return offer


def test_defaults_are_open_sound_and_by_different_speakers(offer):
    offer("de_DE-mls-medium", speakers=236)
    offer("de_DE-mls_12-medium")
    offer("de_DE-anna-medium", NON_COMMERCIAL)
    offer("de_DE-bert-medium", None)
    offer("de_DE-carl-medium", phoneme_type="text")
    offer("de_DE-dora-medium", phoneme_type="new")
    for name in ("emil-medium", "emil-low", "fritz-low", "gerda-low", "hans-low"):
        offer(f"de_DE-{name}")
    assert default_names("de") == ["de_DE-emil-medium", "de_DE-fritz-low", "de_DE-gerda-low"]


@pytest.mark.parametrize(
    ("name", "licence", "reason"),
    [
        ("tr_TR-dfki-medium", NON_COMMERCIAL, "non-commercial"),
        ("sr_RS-serbski_institut-medium", "CC0", "Lower Sorbian"),
        ("nl_NL-mls-medium", "CC0", "garbles"),
    ],
)
def test_a_doubtful_voice_must_be_named_and_its_licence_is_recorded(offer, tmp_path, name, licence, reason):
    file, language = offer(name, licence), name[:2]
    with pytest.raises(synth.SynthError, match=f"{name} .*{reason}.*`voices`"):
        synth.kws(["hallo"], language=language, out=tmp_path / "out")
    for found in (piper.find(name, language), piper.find(str(file), language)):
        assert found.models[0].licence == licence and reason in found.notes[0]


@pytest.mark.parametrize(
    ("word", "voice", "kind"),
    [("電気", "ja_JP", "japanese"), ("でんき", "ja_JP", "japanese"), ("ไฟ", "th_TH", "thai")],
)
def test_missing_libraries_are_named(offer, tmp_path, monkeypatch, request, word, voice, kind):
    for library in ("pyopenjtalk", "tltk", "tltk.nlp"):
        monkeypatch.setitem(sys.modules, library, None)
    phonemes.extra_reader.cache_clear()
    request.addfinalizer(phonemes.extra_reader.cache_clear)
    offer(f"{voice}-a-medium", phoneme_type=kind)
    with pytest.raises(synth.SynthError, match=rf"pip install -U 'piper-tts\[{voice[:2]}\]'"):
        synth.kws([word], language=voice[:2], voices=f"{voice}-a-medium", out=tmp_path / "out")


def voice_of(language, folder):
    """English weights that read another language's phonemes."""
    file = hub_pin("en_US-ljspeech-medium")["file"]
    config = json.loads(fetch(REPOSITORY, f"{file}.json").path.read_bytes())
    config |= {"language": {"family": language}, "espeak": {"voice": language}}
    (folder / "voice.onnx").symlink_to(fetch(REPOSITORY, file).path)
    (folder / "voice.onnx.json").write_text(json.dumps(config))
    return folder / "voice.onnx"


@pytest.fixture
def small_whisper(monkeypatch):
    monkeypatch.setattr("synth.generators.speech.speech_options.DEFAULT_WHISPER", WHISPER)


def test_french_is_spoken_and_checked_by_whisper(tmp_path, monkeypatch, small_whisper):
    options = {"language": "fr", "voices": voice_of("fr", tmp_path), "unknown": True}
    made = synth.generate("tts", words=["téléphone"], count=2, out=tmp_path / "out", **options)
    assert made[0]["phonemes"].startswith("telefˈɔn") and made[0]["heard_score"] > -1
    assert WHISPER in [model.name for model in made.record.models]
    encode = piper.Piper.encode
    monkeypatch.setattr(
        piper.Piper,
        "encode",
        lambda voice, asked, device: encode(voice, asked._replace(text="maman."), device),
    )
    [garbled] = generator_of(made).render(Batch(made.table.slice(0, 1), None, "cpu"))
    assert garbled.rejected == "misheard: it does not sound like its text"


def test_a_language_that_whisper_lacks_is_not_checked_by_it(tmp_path, cli, small_whisper):
    command = ("generate", "tts", "--words", "silav", "--count", 1, "--language", "ku")
    command += ("--voices", voice_of("ku", tmp_path))
    status, _, err = cli(*command, "--out", tmp_path / "default")
    assert (status, "Whisper does not know 'ku'" in err) == (0, True)
    status, _, err = cli(*command, "--recogniser", WHISPER, "--out", tmp_path / "named")
    assert (status, "does not know the language 'ku'" in err) == (2, True)
