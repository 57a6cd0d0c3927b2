import gzip

import numpy as np
import pytest
from gensim.models import FastText, fasttext

from senti_ray import InputError
from senti_ray.storage.location import Location
from senti_ray.training.vector_files import read_vector_width, read_vectors

VOCABULARY = ["good", "cafe\u0301", "absent", "bad"]
LINES = "Good 9 9\n. . . 7 7\ngood 0.5 -1e-1 \nCafé 1 2\nGOOD 8 8\nat\u00a0home 3 3\nbad -1 0\n"


@pytest.mark.parametrize("header", ["", "7 2\n"])
@pytest.mark.parametrize("name", ["a.txt", "a.vec.gz"])
@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_text_files_give_the_vocabularys_vectors(tmp_path, header, name, ending, encoding):
    data = (header + LINES).replace("\n", ending).encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    found = read_vectors(Location.from_uri(tmp_path / name), VOCABULARY)
    assert sorted(found) == [1, 2, 4]
    np.testing.assert_allclose([found[1], found[2], found[4]], [[0.5, -0.1], [1, 2], [-1, 0]])


@pytest.mark.parametrize("kind", ["word2vec", "fasttext"])
def test_binary_files_give_the_vocabularys_vectors(tmp_path, kind):
    model = FastText([["good", "bad", "other"]] * 9, vector_size=10, min_count=1, bucket=50)
    file = Location.from_uri(tmp_path / "a.bin")
    if kind == "fasttext":
        fasttext.save_facebook_model(model, file.path)
    else:
        model.wv.save_word2vec_format(file.path, binary=True)
    found = read_vectors(file, VOCABULARY)
    assert (read_vector_width(file), sorted(found)) == (10, [1, 4])
    np.testing.assert_allclose(found[4], model.wv["bad"], atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("good 1 2\nbad 1", "truncated"),
        ("good 1 2\nbad 1 x", "'bad'.*not 2 numbers"),
        ("text,label\n", "not a file of word vectors"),
    ],
)
def test_a_file_that_is_not_whole_vectors_is_refused(tmp_path, content, message):
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        read_vectors(Location.from_uri(tmp_path / "a.txt"), VOCABULARY)
