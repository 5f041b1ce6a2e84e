import gzip
import pickle
import struct
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from gensim.models import fasttext
from gqa_files import write_small
from huggingface_hub import close_session, constants

from nmn_core import Hardware, train
from nmn_plugins.features.fasttext.encoder import FastText
from nmn_schemas import NmnError

WORDS = ["what", "is", "on", "the", "table", "cup", "crème", "?"]
LINES = "red 1 2\ncup 3 4\n"


def encoder(path):
    return FastText(path, None, Hardware("cpu", "float32"))


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A .bin as fastText writes it."""
    path = tmp_path_factory.mktemp("vectors") / "cc.xx.bin"
    trained = fasttext.FastText([WORDS], vector_size=6, min_count=1, min_n=1, max_n=4, bucket=5000, workers=1)
    fasttext.save_facebook_model(trained, str(path))
    return path


def without_magic(content):
    """As fastText wrote it before 2017."""
    matrix = content.index(struct.pack("<?2q", False, len(WORDS) + 5000, 6))
    output = content.rindex(struct.pack("<?2q", False, len(WORDS), 6))
    return content[8:84] + content[92:matrix] + content[matrix + 1 : output] + content[output + 1 :]


@pytest.mark.parametrize(
    ("name", "change"),
    [("a.bin", bytes), ("a.bin.gz", gzip.compress), ("a.bin", gzip.compress), ("a.gz", bytes), ("a", without_magic)],
)
def test_a_bin_gives_gensims_vectors_zipped_or_not(model, tmp_path, name, change):
    words = [*WORDS, "tables", "naïve", "猫"]
    ours = encoder(written(tmp_path / name, change(model.read_bytes()))).embed_words(words)
    np.testing.assert_allclose(ours, fasttext.load_facebook_vectors(str(model))[words], atol=1e-6)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "2 2\n" + LINES,
        "\ufeff" + LINES.replace("\n", " \r\n\r\n"),
        LINES.replace(" ", "\t").strip(),
        ". . . 9 9\nat name@domain.com 9 9\n" + LINES + "  9 9\n\x85 9 9\nweb 2.0 9 9\nred 9 9\n",
        "[PAD] 0 0\n1 9e-3 9\n" + LINES,
        b"caf\xc3 9 9\n" + LINES.encode(),
        gzip.compress(LINES.encode()),
        b"2 2\nred " + struct.pack("<2f", 1, 2) + b"\ncup " + struct.pack("<2f", 3, 4) + b"\n",
        gzip.compress(b"2 2\nred " + struct.pack("<2f", 1, 2) + b"cup " + struct.pack("<2f", 3, 4)),
    ],
    ids=["glove", "vec", "windows", "tabs", "spaces", "marks", "bytes", "gzip", "word2vec", "word2vec gzip"],
)
def test_lists_of_vectors(tmp_path, content):
    path = written(tmp_path / "vectors.txt", content)
    assert FastText.preview(path).size == 2
    assert encoder(path).embed_words(["red", "red cup", "unlisted"]).tolist() == [[1, 2], [2, 3], [0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES + "mug nan 1\n", "'mug' holds NaN or infinity"),
        (LINES + "mug 1e60 1\n", "'mug' holds NaN or infinity"),
        (LINES + "mug 1\n", r"line 3 .*has 1 numbers, and the others have 2"),
        (LINES + "mug 0.25 1 1\n", "line 3 .*more than the 2 numbers"),
        ("2 2\nred 1 2\ncup 3,5 4\n", "line 3 is not a word with its vector"),
        ("9 2\n" + LINES, "counts 9 words, and it has 2"),
        (gzip.compress(LINES.encode())[:-6], "cut short"),
    ],
    ids=["nan", "overflow", "short", "long", "comma", "count", "gzip"],
)
def test_a_bad_list_is_refused_with_the_place(tmp_path, content, message):
    with pytest.raises(NmnError, match=message):
        encoder(written(tmp_path / "vectors.txt", content))


@pytest.mark.parametrize("zipped", [False, True])
def test_a_bad_bin_is_refused(model, tmp_path, zipped):
    content = model.read_bytes()
    first = content.index(struct.pack("<2q", len(WORDS) + 5000, 6)) + 16
    broken = content[: first + 4000] + struct.pack("<f", np.inf) + content[first + 4004 :]
    cases = {content[:40]: "cut short", content[:9000]: "cut short", content[:-4]: "cut short", broken: "infinity"}
    for number, (bad, message) in enumerate(cases.items()):
        with pytest.raises(NmnError, match=message):
            encoder(written(tmp_path / f"{number}.bin", gzip.compress(bad) if zipped else bad))


def test_a_preview_names_an_intact_file_of_another_kind(model, tmp_path):
    content = model.read_bytes()
    kinds = {
        content[:64] + struct.pack("<3i", len(WORDS), len(WORDS) - 2, 2) + content[76:]: "a fastText classifier",
        pickle.dumps({"red": [1, 2]}): "a pickle.*save_word2vec_format",
        b"PK\x03\x04" + bytes(26) + b"glove.6B.50d.txt": "a zip archive.*Unpack it",
        b'{"red": [1, 2]}': "a JSON object",
        b"version https://git-lfs.github.com/spec/v1\noid sha256:0a\nsize 7237176312\n": "a Git LFS pointer",
        b"Chapter 1\nIt was a dark and stormy night.\nThe end.\n": "holds something else",
        gzip.compress(b"red\ncup\n"): "holds something else",
        b"": "is empty",
    }
    for other, message in kinds.items():
        with pytest.raises(NmnError, match=message) as refusal:
            FastText.preview(written(tmp_path / "vectors.bin", other))
        assert "damaged" not in str(refusal.value)
    with pytest.raises(NmnError, match="a folder without a model.bin"):
        FastText.preview(tmp_path)


def test_a_preview_tells_the_room_that_is_still_needed(model, tmp_path):
    path = written(tmp_path / "a.bin.gz", gzip.compress(model.read_bytes()))
    assert FastText.preview(path).cache_bytes == FastText.preview(path).cache_bytes == (len(WORDS) + 5000) * 6 * 4
    encoder(path)
    assert FastText.preview(path).cache_bytes == 0


def test_a_list_knows_its_own_words_and_subwords_say_something_of_any(model, tmp_path):
    listed = encoder(written(tmp_path / "vectors.txt", LINES))
    assert [listed.knows(word) for word in ("cup", "red-cup", "mug", "red mug")] == [True, True, False, False]
    assert encoder(model).knows("mug")


@pytest.mark.parametrize("name", ["cc.xx.bin.gz", "glove.txt"])
def test_training_takes_them(model, tmp_path, name):
    path = written(tmp_path / name, LINES + "table 5 6\n" if "glove" in name else gzip.compress(model.read_bytes()))
    settings = {"features": "fasttext", "epochs": 1, "nmn.width": 16, "device": "cpu"}
    run = train(tmp_path / "run", settings=settings, data=write_small(tmp_path), encoder=str(path))
    assert run.features.words(["cup"]).tolist() == encoder(path).embed_words(["cup"]).tolist()


class HubFiles(SimpleHTTPRequestHandler):
    """Serves a folder with the headers by which the hub names a file's version."""

    def end_headers(self):
        self.send_header("ETag", "1" * 64)
        self.send_header("X-Repo-Commit", "2" * 40)
        super().end_headers()


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a model.bin on a local server that stands for the hub."""

    def publish(name, content):
        folder = tmp_path / name / "resolve" / "main"
        folder.mkdir(parents=True)
        written(folder / "model.bin", content)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(HubFiles, directory=tmp_path)) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{hub.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        publish.port = hub.server_port
        yield publish
        hub.shutdown()
    close_session()


def test_a_wrong_name_on_the_hub_is_refused_without_its_download(publish, tmp_path):
    publish("other/speech", b"\x06\x00\x00\x00\x0c\x00WhisperSpec" + bytes(100_000))
    for name, message in {"other/speech": "holds something else", "other/typo": "answered 404"}.items():
        with pytest.raises(NmnError, match=message):
            FastText.locate(name)
    assert not (tmp_path / "hub").exists()


def test_vectors_are_downloaded_once_and_then_found_offline(publish, model, monkeypatch):
    publish("someone/vectors", model.read_bytes())
    assert FastText.locate("someone/vectors").read_bytes() == model.read_bytes()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert FastText.locate("someone/vectors").read_bytes() == model.read_bytes()
    with pytest.raises(NmnError, match="HF_HUB_OFFLINE is set"):
        FastText.locate("someone/others")


def test_a_proxys_refusal_is_one_line(publish, monkeypatch):
    """The local server is the proxy too, and refuses to open a tunnel."""
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", f"https://127.0.0.1:{publish.port}/{{repo_id}}")
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{publish.port}")
    monkeypatch.setenv("no_proxy", "")
    close_session()
    with pytest.raises(NmnError, match=r"cannot be reached \(.*501"):
        FastText.locate("someone/vectors")


def test_without_gensim_a_file_of_vectors_still_serves_and_local_ones_name_the_remedy(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))  # The shared one may have these local vectors.
    settings = {"features": "fasttext", "epochs": 1, "nmn.width": 16, "device": "cpu"}
    data = write_small(tmp_path)
    assert train(tmp_path / "run", settings=settings, data=data, encoder=str(model)).features.words(["cup"]).any()
    with pytest.raises(NmnError, match="needs gensim.*--encoder"):
        train(tmp_path / "local", settings=settings, data=data, encoder="local")
