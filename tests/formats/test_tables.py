import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pictures import encoded, picture, write, write_photos
from samples import tone, write_audio

import synth
from synth import SynthError
from synth.data import image

ROWS = [
    {"path": "a.wav", "label": "007", "speaker": "Zoë"},
    {"path": "sub/b.wav", "label": "no", "speaker": "Al"},
]
LISTS = {
    "plain.csv": "path,label,speaker\na.wav,007,Zoë\nsub/b.wav,no,Al\n",
    "excel.csv": "\ufeffMy clips;;\r\n\r\nFile Name;Class;Speaker ID\r\n"
    '"a.wav";007; Zoe\u0308\r\n;;\r\nsub\\b.wav;no;Al',
    "tabs.tsv": "FILE\tword\tclient_id\n./a.wav\t007\tZoë\nsub/b.wav\tno\tAl\n",
    "media.csv": "audio,label,group,text\na.wav,007,Zoë,hello\nsub/b.wav,no,Al,there\n",
    "lines.jsonl": "\n\n".join(map(json.dumps, ROWS)),
}


def listing(dataset, *columns):
    return [tuple(row.values()) for row in dataset.table.select(columns).to_pylist()]


@pytest.fixture
def clips(tmp_path):
    write_audio(tmp_path / "a.wav", tone(300, 0.05))
    write_audio(tmp_path / "sub/b.wav", tone(500, 0.05))
    return tmp_path


@pytest.mark.parametrize("name", [*LISTS, "rows.parquet"])
def test_a_list_however_it_is_saved(name, clips):
    if name in LISTS:
        write(clips / name, LISTS[name])
    else:
        pq.write_table(pa.Table.from_pylist(ROWS), clips / name)
    assert listing(synth.open(clips / name), "file", "label", "group") == [
        tuple(row.values()) for row in ROWS
    ]


def test_bad_rows_are_counted_and_other_columns_kept(clips):
    rows = 'file,mood,id,weight\na.wav,glad,7,"0,5"\na.wav,sad,8,\ngone.wav,sad,9,\n,sad,10,\n'
    dataset = synth.ingest(write(clips / "list.csv", rows), out=clips / "out", label_column="Mood")
    assert listing(dataset, "label", "source_id", "weight") == [("glad", "7", 0.5)]
    assert dataset.rejected["rejected"].to_pylist() == ["listed twice", "missing file", "no file named"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "name,label\nAl,x\n", "needs a header"),
        ("a.csv", "file,text\na.wav,one, two\n", "line 2 has 3 cells"),
        ("a.csv", 'file,text\na.wav,"one\nsub/b.wav,two\n', "never closed"),
        ("a.csv", "file,split\na.wav,later\n", "line 2: the split 'later'"),
        ("a.csv", "file,weight\na.wav,-1\n", "line 2: the weight"),
        ("a.csv", "file,label\na.wav,é\n".encode("cp1252"), "not UTF-8"),
        ("a.jsonl", '{"file": "a.wav"}\n{oops', "line 2 is not JSON"),
        ("a.jsonl", '[\n{"file": "a.wav"}\n]', "one object per line"),
        ("a.jsonl", '{"text": "cut \\ud83d"}', "line 1 holds .* unpaired Unicode surrogate"),
        ("a.csv", "a dog, brown,http://x/1\na cat,http://x/2\n", "line 2 has its URL in a different column"),
        ("a.parquet", b"PAR1", "not a readable Parquet"),
        ("a.json", "[]", "not a COCO file"),
        ("a.tar", b"\x1f\x8b" * 600, "uncompressed tar"),
    ],
)
def test_a_file_that_cannot_be_trusted_stops_with_the_place(name, content, message, clips):
    with pytest.raises(SynthError, match=message):
        synth.open(write(clips / name, content))


def test_text_alone(tmp_path):
    rows = 'image\tcaption\nx.jpg\tA dog .\ny.jpg\tA dog .\nz.jpg\t"Stop" is on a sign\nw.jpg\t\n'
    dataset = synth.open(write(tmp_path / "captions.tsv", rows))
    assert listing(dataset, "text", "image", "media")[1:] == [
        ("A dog .", "y.jpg", "text"),
        ('"Stop" is on a sign', "z.jpg", "text"),
    ]
    assert dataset[0]["group"] == dataset[1]["group"] != dataset[2]["group"]
    assert (dataset[0].data, dataset.rejected["rejected"].to_pylist()) == (None, ["no text"])
    assert synth.verify(dataset).ok


def test_a_hugging_face_image_folder(tmp_path):
    write_photos(tmp_path, each=2, classes=["train"])
    line = {"file_name": "1.png", "text": "hi", "objects": {"bbox": [[1, 2, 10, 5]], "categories": [4]}}
    write(tmp_path / "train/metadata.jsonl", line)
    assert listing(synth.open(tmp_path), "text", "boxes", "box_labels") == [
        (None, None, None),
        ("hi", [[1, 2, 11, 7]], ["4"]),
    ]


def test_hugging_face_parquet_with_embedded_images(tmp_path):
    import datasets

    files = [encoded(picture(seed, 8, 8), "JPEG" if seed % 2 else "PNG") for seed in range(303)]
    features = datasets.Features(
        img=datasets.Image(), fine=datasets.ClassLabel(names=["b", "a"]), n=datasets.Value("int8")
    )
    for name, span in (("train-00000-of-00001", range(300)), ("test-00000-of-00001", range(300, 303))):
        rows = [{"img": {"bytes": files[i], "path": None}, "fine": i % 3 - 1, "n": i % 9} for i in span]
        (tmp_path / "data").mkdir(exist_ok=True)
        datasets.Dataset.from_list(rows, features).to_parquet(
            tmp_path / f"data/{name}.parquet", batch_size=70
        )
    dataset = synth.open(tmp_path)
    assert [sample.data for sample in dataset] == files[300:] + files[:300]
    assert listing(dataset, "label", "split", "extension", "n")[1:4] == [
        ("b", "test", "jpg", 4),
        ("a", "test", "png", 5),
        (None, "train", "png", 0),
    ]


def test_parquet_with_embedded_audio_and_a_missing_cell(clips):
    cells = [{"bytes": (clips / "a.wav").read_bytes(), "path": None}, {"bytes": None, "path": "b.wav"}]
    pq.write_table(pa.table({"audio": cells, "sentence": ["hi", "ho"]}), clips / "a.parquet")
    dataset = synth.open(clips / "a.parquet")
    assert listing(dataset, "media", "text") == [("audio", "hi")]
    assert dataset.rejected["rejected"].to_pylist() == ["the row holds no media"]


def test_webdataset_shards(tmp_path):
    members = {
        "train-0.tar": {"a.png": encoded(picture(0)), "a.cls": b"3", "a.txt": b"a cat", "lost.cls": b"1"},
        "val-0.tar": {"b.json": b'{"label": "dog", "score": 2}', "b.cls": b"0", "b.png": encoded(picture(1))},
    }
    for name, files in members.items():
        with tarfile.open(tmp_path / name, "w") as tar:
            for member, data in files.items():
                info = tarfile.TarInfo(member)
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))
    dataset = synth.open(tmp_path)
    assert listing(dataset, "label", "text", "split", "score") == [
        ("3", "a cat", "train", None),
        ("dog", None, "validation", 2),
    ]
    assert (dataset[1].decode() == picture(1)).all()
    assert dataset.rejected["rejected"].to_pylist() == ["the sample has no image or audio"]


def test_hugging_face_parquet_with_boxes_and_masks(tmp_path):
    import datasets

    objects = {"bbox": datasets.List(datasets.List(datasets.Value("float32")))}
    objects |= {"category": datasets.List(datasets.ClassLabel(names=["cat", "dog"]))}
    features = datasets.Features(image=datasets.Image(), annotation=datasets.Image(), objects=objects)
    row = {"image": {"bytes": encoded(picture())}, "annotation": {"bytes": encoded(picture()[..., 0])}}
    row |= {"objects": {"bbox": [[1, 2, 3, 4]], "category": [1]}}
    datasets.Dataset.from_list([row], features).to_parquet(tmp_path / "a.parquet")
    [sample] = synth.open(tmp_path)
    assert (sample["boxes"], sample["box_labels"]) == ([[1, 2, 4, 6]], ["dog"])
    assert (image.decode(sample["class_mask"]) == picture()[..., 0]).all()


def test_a_tsv_of_one_column_keeps_its_commas(tmp_path):
    (tmp_path / "texts.tsv").write_text("text\nOne, two\nThree\n")
    assert synth.open(tmp_path / "texts.tsv").table["text"].to_pylist() == ["One, two", "Three"]


@pytest.mark.parametrize("source", ["metadata.csv", ""])
def test_each_caption_of_a_file_is_kept_in_one_group(source, clips):
    alone = synth.ingest(write(clips / "metadata.csv", "file,text\na.wav,one\n"), out=clips / "alone")
    write(clips / "metadata.csv", "file,text\na.wav,one\na.wav,two\na.wav,one\nsub/b.wav,one\n")
    dataset = synth.open(clips / source)
    first, second, other = dataset
    assert (first["id"], first["text"], second["text"]) == (alone[0]["id"], "one", "two")
    assert first["id"] != second["id"]
    assert first["group"] == second["group"] != other["group"]
    assert dataset.rejected["rejected"].to_pylist() == ["listed twice"]


def test_paths_from_a_mac_or_a_windows_drive(clips):
    (clips / "a.wav").rename(clips / "e\u0301.wav")
    rows = "file\n\u00e9.wav\nC:\\Users\\me\\sub\\b.wav\n"
    assert listing(synth.open(write(clips / "list.csv", rows)), "file") == [("\u00e9.wav",), ("sub/b.wav",)]


def test_a_split_list_however_it_is_saved(clips):
    write(clips / "Testing_List.TXT", "\ufeff\r\n.\\sub\\b.wav \r\n")
    assert listing(synth.open(clips), "split") == [("train",), ("test",)]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("train.csv", '"{}",{}'),
        ("train.tsv", "{};{}"),
        ("train.tsv", "{}\t{}\tmore"),
        ("train.tsv", "7\t{}\t{}"),
    ],
)
def test_conceptual_captions_saved_anew(name, row, tmp_path):
    rows = [("a dog, brown", "http://x/dog.png"), ("a cat", "http://x/cat.png")]
    write(tmp_path / "dog.png", picture(0))
    write(tmp_path / "cat.png", picture(1))
    write(tmp_path / name, "".join(row.format(*cells) + "\r\n" for cells in rows))
    assert listing(synth.open(tmp_path), "text", "url") == rows


def test_an_address_in_a_title_row_is_no_caption(clips):
    rows = "Taken from,http://x/clips\nfile,label\na.wav,no\n"
    assert listing(synth.open(write(clips / "list.csv", rows)), "label") == [("no",)]


def test_cells_that_parquet_cannot_hold_become_text(tmp_path):
    deep = "[" * 200 + "]" * 200
    rows = write(tmp_path / "a.jsonl", f'{{"text": "a", "empty": {{}}, "deep": {deep}}}')
    assert listing(synth.open(rows), "empty", "deep") == [("{}", deep)]


def test_text_comes_back_from_our_shards_unless_they_are_damaged(tmp_path):
    texts = synth.open(write(tmp_path / "a.csv", "text,label\nOne,007\nTwo,no\n"))
    for layout in ("webdataset", "parquet"):
        synth.export(texts, format=layout, out=tmp_path / layout)
        assert sorted(listing(synth.open(tmp_path / layout), "text", "label")) == listing(
            texts, "text", "label"
        )
    shard = next(tmp_path.rglob("*.tar")).read_bytes()
    for damaged in (shard[:1024], shard[:1024] + b"~" + shard[1025:]):
        with pytest.raises(SynthError, match="breaks off at byte 1,024"):
            synth.open(write(tmp_path / "damaged.tar", damaged))
    shard = next(tmp_path.glob("parquet/data/*")).read_bytes()
    with pytest.raises(SynthError, match="not a readable Parquet"):
        synth.open(write(tmp_path / "damaged.parquet", shard.replace(b"Two", b"Ten")))


def test_every_number_of_an_embedding_counts_toward_the_fingerprint(tmp_path):
    def ingested(last):
        vectors = [[0.5] * 64, [0.25] * 63 + [last]]
        pq.write_table(pa.table({"text": ["a", "b"], "vector": vectors}), tmp_path / "rows.parquet")
        dataset = synth.ingest(tmp_path / "rows.parquet", out=tmp_path / "out")
        assert dataset.table["vector"].to_pylist() == vectors
        return dataset.fingerprint

    assert ingested(1.0) == ingested(1.0) != ingested(1 + 2**-52)
