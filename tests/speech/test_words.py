import numpy as np
import pytest
from samples import RATE, tone, write_audio, write_recordings

import synth
from synth.generators.speech.accents import ACCENTS, safe_accents
from synth.generators.speech.checking import fault, written_forms
from synth.generators.speech.decoys import Decoys
from synth.generators.speech.negatives import negatives
from synth.generators.speech.screening import screen
from synth.models.recogniser import Heard


def said(keywords, language="en"):
    return {text for texts in negatives(keywords, language, 0).values() for text in texts}


def test_negatives_are_close_but_never_homophones():
    texts = said(["no", "right", "on", "two", "four"])
    assert {"go", "light", "night"} & texts
    homophones = {
        "no",
        "know",
        "noh",
        "right",
        "write",
        "rite",
        "wright",
        "on",
        "awn",
        "to",
        "too",
        "for",
        "fore",
    }
    assert not homophones & texts


def test_a_long_keyword_said_a_little_differently_is_no_negative():
    assert not {"compuder", "conputer", "computir", "omputer", "computerize"} & said(["computer"])
    found = negatives(["alexa"], "en", 0)["near"]
    assert len(found) == 60 and "elect" in found and not {"lexa", "ulexa"} & {*found}


def test_a_phrase_gives_its_parts_unless_one_is_a_keyword():
    assert negatives(["hey computer"], "en", 0)["part"][:4] == ["hey", "computer", "hey c", "puter"]
    texts = said(["hey computer", "computer"])
    assert "hey" in texts
    assert not [text for text in texts if "computer" in text.split()]


@pytest.mark.parametrize(("word", "language"), [("zorblax", "en"), ("007", "en"), ("hallo", "de")])
def test_a_word_in_no_dictionary_works(word, language):
    found = negatives([word], language, 0)
    assert len(found["near"]) >= 2
    assert word not in said([word], language)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["two", "too"], "sound the same"),
        (["Yes", "yes"], "given twice"),
        (["?!"], "nothing in it to say"),
        (["yes,no"], "has a comma"),
        (["_silence_"], "added for you"),
        (["привет"], "`language`"),
    ],
)
def test_unusable_keywords_are_refused(tmp_path, words, message):
    with pytest.raises(synth.SynthError, match=message):
        synth.kws(words, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("wave", "reason"),
    [
        (np.zeros(RATE, np.float32), "empty"),
        (np.full(RATE, np.nan, np.float32), "empty"),
        (np.pad(tone(200, 0.03), 4000), "empty"),
        (np.pad(tone(200, 0.5), (4000, 0)), "cut off"),
        (np.pad(tone(200, 1.2), 4000), "overlong"),
    ],
)
def test_failed_speech_is_rejected_with_its_reason(wave, reason):
    assert screen(wave, RATE, 1)[1].startswith(reason)


def test_good_speech_is_trimmed():
    trimmed, reason = screen(np.pad(tone(200, 0.5), 8000), RATE, 1)
    assert (len(trimmed), reason) == (round(0.54 * RATE), None)


def test_recordings_take_the_keywords_labels(tmp_path):
    folders = ("Hey_Computer", "know", "cat", "_background_noise_")
    source = write_recordings(tmp_path / "in", folders, speakers=1, takes=1)
    relabelled = synth.keywords(source, words=["hey computer", "no"], out=tmp_path / "out")
    assert {s["text"]: s["label"] for s in relabelled} == {
        "Hey_Computer": "hey computer",
        "know": "no",
        "cat": "_unknown_",
    }
    assert relabelled.rejected["text"].to_pylist() == ["_background_noise_"]
    assert synth.keywords(source / "cat", words=["cat"], out=tmp_path / "flat")[0]["label"] == "cat"
    with pytest.raises(synth.SynthError, match="None of the recordings is labelled up, down"):
        synth.keywords(source, words=["up", "down"], out=tmp_path / "none")


@pytest.mark.parametrize(("all_unknown", "kept"), [(False, ["yes", "yesterday"]), (True, ["yesterday"])])
def test_a_recording_whose_transcript_has_a_keyword_is_no_negative(tmp_path, all_unknown, kept):
    rows = ["file,label,text"]
    for number, row in enumerate(["yes,yes", "talk,oh yes please", "talk,yesterday"]):
        write_audio(tmp_path / "in" / f"{number}.wav", tone(300 + 200 * number))
        rows.append(f"{number}.wav,{row}")
    (listed := tmp_path / "in" / "list.csv").write_text("\n".join(rows))
    made = synth.keywords(listed, words=["yes"], all_unknown=all_unknown, out=tmp_path / "out")
    assert sorted(made.table["text"].to_pylist()) == kept


def test_decoys_never_say_a_held_out_text(tmp_path):
    (tmp_path / "said.csv").write_text("text,split\nwindow,train\ngarden,test\n")
    decoys = Decoys(words=["sheep"], near=synth.open(tmp_path / "said.csv"), count=1)
    texts = decoys.other_texts(["sheep"])["near"]
    assert "window" in texts and "garden" not in texts


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spellings": "yess=yeah"}, "Did you mean 'yes'"),
        ({"spellings": "yeah"}, "Write KEYWORD=SPELLING"),
        ({"spellings": "yes=/Y EH1 S/"}, "not IPA"),
        ({"spellings": "yes=know"}, "sound the same"),
        (
            {"negatives": "i know", "engines": "piper", "voices": "en_US-ljspeech-medium"},
            "sounds like a keyword",
        ),
    ],
)
def test_unusable_spellings_and_negatives_are_refused(tmp_path, options, message):
    with pytest.raises(synth.SynthError, match=message):
        synth.kws(["yes", "no"], out=tmp_path / "out", **options)


def test_an_accent_never_turns_one_class_into_another():
    assert ACCENTS["romance"].phonemes("ship") == "ʃˈip"
    assert ACCENTS["romance"].phonemes("ship", [False] * 12) == "ʃˈɪp"
    assert {*ACCENTS} - {*safe_accents({"ship": ["ship"], "sheep": ["sheep"]})} == {"romance"}
    assert "app" not in said(["up"])


def hearing(text):
    """A recogniser's output that is sure of each letter."""
    symbols = {symbol: number for number, symbol in enumerate("_|abcdefghijklmnopqrstuvwxyz")}
    frames = [symbols[symbol] for letter in text.replace(" ", "|") for symbol in (letter, letter, "_")]
    return Heard(np.eye(len(symbols))[frames] * 12 - 12, symbols, 0)


def test_the_check_scores_the_text_and_demands_no_exact_transcript():
    forms = {"alexa": ["alexa"], "hey computer": ["hey computer"]}
    assert hearing("a lexa").score("Alexa!") == hearing("so alexa play").score_within("alexa") == 0
    assert fault(hearing("alexer"), "hey computer", "", forms).startswith("misheard")
    assert fault(hearing("alexe"), "alexa", "", {"alexa": ["alexa", "alexer"]}) is None
    assert fault(hearing("alexa"), "_unknown_", "relax", forms) == "misheard: it sounds like a keyword"
    assert fault(hearing("relax"), "_unknown_", "relax", forms) is None
    assert written_forms(["xiaomi"], [hearing("show me")] * 3) == ["xiaomi", "show me"]
    assert written_forms(["7"], [*map(hearing, ("seven", "umbrella", "kick", "zoo"))]) == []


def test_a_negative_is_rejected_if_a_part_of_it_is_heard_as_the_keyword():
    forms, heard = {"stop": ["stop"]}, hearing("open the stop and then the window")
    assert "a part of it" in fault(heard, "_unknown_", "open the cabin and then the window", forms)
    assert fault(hearing("open the stopper now"), "_unknown_", "open the stopper now", forms) is None


def test_a_sentence_that_a_recogniser_makes_up_never_stands_for_the_keyword():
    takes = [hearing("thank you for watching")] * 4
    assert written_forms(["hallo"], takes, lambda heard: len(heard) < 10) == []
