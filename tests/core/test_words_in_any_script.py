import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from pictures import write
from samples import tone, write_audio

import synth
from synth.curate.filters.general_terms import Generaliser
from synth.data.rows import Rows
from synth.data.words import holds, plain, split
from synth.generators.speech.negatives import negatives
from synth.generators.speech.words import check_pronounceable
from synth.measure.words import Words
from synth.models.recogniser import letters_of
from synth.search import minhash

SAME = [
    ("who’s there", "Who's there"),
    ("Café", unicodedata.normalize("NFD", "café")),
    ("ΟΔΟΣ", "οδος"),
    ("İzmir", "izmir"),
    ("ｗｉｆｉ", "WiFi"),
    ("ｶﾞｷ", "ガキ"),
]
DIFFERENT = [
    ("well", "we'll"),
    ("si", "sí"),
    ("má", "mà"),
    ("दिन", "दीन"),
    ("कम", "काम"),
    ("мой", "мои"),
    ("かき", "がき"),
    ("Maße", "Masse"),
    ("sık", "sik"),
    ("妈", "骂"),
    ("ไม่", "ไม้"),
    ("نامه\u200cای", "نامهای"),
]


@pytest.mark.parametrize(("pair", "same"), [(p, True) for p in SAME] + [(p, False) for p in DIFFERENT])
def test_every_comparison_agrees_on_what_is_one_word(pair, same):
    first, second = pair
    assert (plain(first) == plain(second)) == (letters_of(first) == letters_of(second)) == same
    assert holds(f"so {first}!", second) == same
    assert Words.of(pa.array([f"so {first}!"])).containing([second]).tolist() == [same]
    assert (
        minhash.Shingles(Rows.of(pa.table({"text": pair}))).jaccard(np.array([0]), np.array([1]))[0] == 1
    ) == same


def test_scripts_without_spaces_and_emoji():
    assert split("我们明天去北京, OK?") == ["我们", "明天", "去", "北京", "OK"]
    assert split("𠮷野家で2回")[-3:] == ["で", "2", "回"]
    assert holds("你好小爱同学", "小爱")
    words = Words.of(pa.array(["วันนี้อากาศดี", "we 👩\u200d👩\u200d👧 ❤\ufe0f", "a 👩's dog_house"]))
    assert words.lengths.tolist() == [4, 3, 5]
    assert words.containing(["อากาศ", "👩"]).tolist() == [True, False, True]
    assert Generaliser({"मुंबई": "शहर"})("यह मुंबई है") == "यह शहर है"


@pytest.mark.parametrize(
    ("words", "gap"),
    [
        (["किसान", "सुबह", "पानी", "नहीं", "देते"], " "),
        (["குழந்தைகள்", "மாலையில்", "விளையாடுகிறார்கள்"], " "),
        (["من", "می\u200cخواهم", "بروم"], " "),
        (["nice", "👩\u200d👩\u200d👧", "family", "photo"], " "),
        (["我们", "明天", "参观", "北京"], ""),
        (["อากาศ", "ร้อน", "มาก"], ""),
    ],
)
def test_edits_move_whole_words(words, gap, tmp_path):
    source = write(tmp_path / "texts.csv", f"text\n{gap.join(words)}\n")
    made = synth.generate("edits", source, views=10, out=tmp_path / "out").table["text"].to_pylist()
    assert len(set(made)) > 3
    for text in made:
        assert set(text.split() if gap else split(text)) <= set(words)
        assert ("नहीं" in text) == ("नहीं" in words)


@pytest.mark.parametrize(
    ("keyword", "language", "own", "others"),
    [
        ("who’s there", "en", ["who's there", "Whos_There"], ["who is there"]),
        ("we'll", "en", ["WE’LL"], ["well"]),
        ("妈", "en", ["妈"], ["马"]),
        ("妈", "zh", ["妈"], ["骂"]),
        ("má", "vi", ["MÁ"], ["ma", "mà"]),
        ("Maße", "de", ["maße"], ["Masse"]),
        ("ılık", "tr", ["ILIK"], ["İLİK"]),
        ("bon", "fr", ["bond"], ["beau"]),
    ],
)
def test_keywords_keep_their_own_recordings_and_no_others(keyword, language, own, others, tmp_path):
    for number, name in enumerate(own + others):
        write_audio(tmp_path / "clips" / name / "a.wav", tone(200 + number, 0.05))
    made = synth.keywords(tmp_path / "clips", words=[keyword], language=language, out=tmp_path / "out")
    expected = dict.fromkeys(own, keyword) | dict.fromkeys(others, "_unknown_")
    assert {sample["text"]: sample["label"] for sample in made} == expected


def test_words_that_sound_different_may_be_keywords_or_negatives_together():
    check_pronounceable({"papa": ["papa"], "papá": ["papá"]}, "es")
    found = negatives(["we'll go"], "en", 0, own=["well go"])
    assert (found["own"], found["part"][:2]) == (["well go"], ["we'll", "go"])
