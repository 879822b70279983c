import csv
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from fisherlab.cli.data.dataset import UNLABELLED
from fisherlab.cli.data.reading import read_data
from fisherlab.geometry import InputError
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

CLEAN = "id,a,b,label\n007,1.5,1200.25,cat\nq,-2.25,3,dog\nr,0.125,40,cat\n"
VALUES = [[1.5, 1200.25], [-2.25, 3], [0.125, 40]]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.25", '"1,200.25"').replace("-", "−"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        "Survey, spring\nExported:,2024\n\n" + CLEAN.replace("\nq", "\n\n,,,\nq"),
        "Survey,,,\n,,,\n" + CLEAN + "\n\n",
    ],
)
def test_tables_as_people_save_them(saved, text):
    data = read_data(saved(text))
    assert (data.kind, data.features, data.ids.tolist()) == ("table", ["a", "b"], ["007", "q", "r"])
    assert (data.labels.tolist(), data.classes, data.set_aside) == (
        [0, 1, 0],
        ["cat", "dog"],
        ["id", "label"],
    )
    assert data.complete().tolist() == VALUES


@settings(max_examples=15)
@given(
    arrays(float, (4, 3), elements=st.floats(allow_nan=False, allow_infinity=False)),
    st.sampled_from([",.", ";,", "\t.", "\t,"]),
    st.booleans(),
)
def test_what_pandas_writes_reads_back_exactly(tmp_path_factory, values, marks, index):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    values[0, 0] = 0.5
    pd.DataFrame(values).to_csv(path, sep=marks[0], decimal=marks[1], index=index, quoting=csv.QUOTE_MINIMAL)
    assert np.array_equal(read_data(path).complete(), values)


@pytest.mark.parametrize("options", [{}, {"delimiter": ","}, {"delimiter": ",", "header": "a,b"}])
def test_what_numpy_writes(tmp_path, options):
    np.savetxt(tmp_path / "t.csv", VALUES, **options)
    data = read_data(tmp_path / "t.csv")
    assert data.complete().tolist() == VALUES
    assert data.features == (["a", "b"] if "header" in options else ["x0", "x1"])


def test_a_path_is_not_a_pattern(saved):
    saved("a,b\n9,9\n", "k=1/t1.csv")
    assert read_data(saved(CLEAN, "k=1/t[1].csv")).complete().tolist() == VALUES


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("z,,2,cat", r"Row 3 \(id z\).* no value in the column 'a'"),
        ("z,1,#DIV/0!,cat", "'#DIV/0!', not a finite number, in the column 'b'"),
        ("z,1", "no value in the column 'b'"),
        ("z,1,2,cat,5", "more cells"),
        ("Total,1,2,", "totals"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_are_kept(saved, row, message):
    data = read_data(saved(f"{CLEAN}{row}\n"))
    rows, values, problems = data.read([3, 2, 0])
    assert (rows.tolist(), values.tolist(), list(problems)) == ([2, 0], [VALUES[2], VALUES[0]], [3])
    with pytest.raises(InputError, match=message):
        data.complete()


@pytest.mark.parametrize(
    ("text", "message", "fix", "first_row"),
    [
        ("a;b\n1,234;5\n2,345;6\n", "1,234, whose mark", {"decimal": ","}, [1.234, 5]),
        ("a;b\n1.234;5\n2.345;6\n", "1.234, whose mark", {"decimal": ","}, [1234, 5]),
        ("a,town\n1,Pau\n2,Pau\n", "text.*'town'", {"ignore": ["town"]}, [1]),
        ("Title\n1,2,3\n4,5,6\n", "names or data", {"header": False}, [1, 2, 3]),
        (",".join(["255"] * 64), "like pixels", {"divide_by": 255}, [1] * 64),
    ],
)
def test_ambiguous_tables_name_the_option(saved, text, message, fix, first_row):
    with pytest.raises(InputError, match=message):
        read_data(saved(text))
    assert read_data(saved(text), **fix).complete([0]).tolist() == [first_row]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "no name|names or data"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("dog", "émeu").encode("cp1252"), "UTF-8"),
        (CLEAN.replace("dog", "Cat"), "both 'Cat' and 'cat'"),
        (CLEAN.replace("dog", '"dog'), "quot"),
        ("a,label\n1,0.5\n2,1\n", "class indices"),
    ],
)
def test_bad_tables(saved, text, message):
    with pytest.raises(InputError, match=message):
        assert read_data(saved(text)).labels


def test_parquet(tmp_path):
    frame = pd.DataFrame(
        {"a": [1.5, None], "on": [True, False], "kind": pd.Categorical(["u", None])}, ["p", "q"]
    )
    frame.to_parquet(tmp_path / "t.parquet")
    data = read_data(tmp_path / "t.parquet", label_column="kind")
    assert (data.ids.tolist(), data.labels.tolist()) == (["p", "q"], [0, UNLABELLED])
    _, values, problems = data.read(slice(None))
    assert values.tolist() == [[1.5, 1]]
    assert "(id q)" in problems[1]


def test_long_tables_keep_their_order_and_late_faults(saved):
    lines = [f"{i};{i}" for i in range(20_000)]
    lines[17_000], lines[19_000] = "2,5;1", "x;1"
    rows, values, problems = read_data(saved("\n".join(["a;b", *lines]))).read(slice(16_999, None))
    assert (values[:2, 0].tolist(), list(problems), rows[-1], values[-1, 1]) == (
        [16_999, 2.5],
        [19_000],
        19_999,
        19_999,
    )


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_arrays_stay_on_disk(tmp_path, name):
    x = np.zeros((2000, 50, 50), np.float32)
    x[7, 1, 1] = np.nan
    np.save(tmp_path / "x.npy", x)
    np.savez_compressed(tmp_path / "x.npz", x=x, y=np.arange(2000) % 3)
    tracemalloc.start()
    data = read_data(tmp_path / name)
    rows, values, problems = data.read(slice(5, 9))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 5
    assert (len(data), rows.tolist(), values.shape, values.dtype) == (
        2000,
        [5, 6, 8],
        (3, 50, 50),
        np.float32,
    )
    assert problems[7].startswith("Row 7 of")
    assert data.labels is None if name == "x.npy" else data.labels[:4].tolist() == [0, 1, 2, 0]


def test_archives_and_integer_pixels(tmp_path):
    pixels = np.full((2, 3, 3), 51, np.uint8)
    np.savez(tmp_path / "m.npz", x_train=pixels * 0, y_train=[0, 0], x_test=pixels, y_test=[2, 1])
    with pytest.raises(InputError, match=r"x_train.*--key"):
        read_data(tmp_path / "m.npz")
    with pytest.raises(InputError, match=r"uint8.*--divide-by 255"):
        read_data(tmp_path / "m.npz", key="x_test")
    data = read_data(tmp_path / "m.npz", key="x_test", divide_by=255)
    assert np.allclose(data.complete(), 0.2)
    assert data.labels.tolist() == [2, 1]


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.parquet", "x.xlsx"])
def test_files_that_are_not_what_they_say(saved, name):
    with pytest.raises(InputError, match=name):
        read_data(saved("hello", name))


@pytest.fixture
def folder(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / "pets" / name).mkdir(parents=True)
    Image.new("RGB", (6, 4), (255, 0, 51)).save(tmp_path / "pets/cat/a.png")
    Image.new("L", (6, 4), 51).save(tmp_path / "pets/cat/b.PNG")
    Image.new("RGBA", (6, 4), (0, 0, 0, 0)).save(tmp_path / "pets/cat/c.png")
    Image.fromarray(np.full((4, 6), 51 * 257, np.uint16)).save(tmp_path / "pets/dog/d.png")
    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    Image.new("RGB", (4, 6)).save(tmp_path / "pets/dog/e.jpg", exif=on_its_side)
    Image.new("RGB", (9, 9)).save(tmp_path / "pets/dog/f.png")
    for name in ("dog/g.png", "dog/._d.png", "notes.txt"):
        (tmp_path / "pets" / name).write_text("no image")
    return tmp_path / "pets"


def test_images(folder):
    data = read_data(folder)
    assert (data.shape, data.classes, data.labels.tolist()) == (
        (3, 4, 6),
        ["cat", "dog"],
        [0, 0, 0, 1, 1, 1, 1],
    )
    assert (data.ids[0], data.files[0]) == ("cat/a.png", folder / "cat/a.png")
    _, values, problems = data.read(slice(None))
    assert np.allclose(values[:, :, 0, 0], [[1, 0, 0.2], [0.2] * 3, [1] * 3, [0.2] * 3, [0] * 3])
    assert "f.png is 9x9" in problems[5]
    assert "g.png cannot be read" in problems[6]
    assert [picture.size for picture in data.pictures([4, 5, 6]).values] == [(6, 4), (9, 9)]
    assert read_data(folder, size="2x3").complete(slice(6)).shape == (6, 3, 2, 3)


def test_grey_images_in_numbered_folders(tmp_path):
    for name in ("2", "10"):
        (tmp_path / name).mkdir()
        Image.new("L", (5, 5)).save(tmp_path / name / "a.png")
    data = read_data(tmp_path)
    assert (data.shape, data.labels.tolist(), data.classes) == ((1, 5, 5), [10, 2], None)


def test_lines(saved):
    data = read_data(saved("\ufeffone, café\r\n\r\n".encode() + b"caf\xe9\r\n<b>three", "t.txt"))
    _, lines, problems = data.read(slice(None))
    assert (data.ids.tolist(), lines) == ([1, 3, 4], ["one, café", "<b>three"])
    assert problems[1].startswith("Line 3")


@pytest.mark.parametrize(
    "text",
    [
        "2\n0\n1\n",
        "digit\n2.0\n0.0\n1.0\n",
        "label\nz\nx\ny\n",
        "z\nx\ny",
        "id,label\nr,1\n007,2\nq,0\n",
        "q;x\nr;y\n007;z\n",
    ],
)
def test_labels_from_a_file(saved, text):
    assert read_data(saved(CLEAN), saved(text, "y.csv")).labels.tolist() == [2, 0, 1]


def test_labels_by_file_name(folder, saved):
    labels = saved("file,label\n" + "".join(f"{name},{i}\n" for i, name in enumerate("gfedcba")), "y.csv")
    assert read_data(folder, labels).labels.tolist() == [6, 5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [("1\n2\n", "3 inputs"), ("id,label\nq,1\nr,0\n", "id '007'"), ("id,label\nq,1\nq,0\n", "two labels")],
)
def test_labels_that_do_not_fit(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_data(saved(CLEAN), saved(text, "y.csv"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "8"}, "does not apply"),
        ({"label_column": "y"}, "no column 'y'"),
        ({"divide_by": 0}, "positive"),
    ],
)
def test_bad_options(saved, options, message):
    with pytest.raises(InputError, match=message):
        read_data(saved(CLEAN), **options)


@pytest.mark.parametrize("name", ["a.png", "a.pgm", "a.tif"])
def test_sixteen_bit_images_keep_their_levels(tmp_path, name):
    levels = np.arange(4072, 4096, dtype=np.uint16).reshape(4, 6)
    Image.fromarray(levels).save(tmp_path / name)
    (tmp_path / "again").symlink_to(tmp_path)
    data = read_data(tmp_path)
    assert data.complete() == pytest.approx(levels[None, None] / 65535)
    assert (np.asarray(data.pictures([0]).values[0]) == 16).all()


def test_a_stack_of_images_is_not_cut_to_its_first(tmp_path):
    frames = [Image.new("L", (4, 4), level) for level in (0, 100)]
    frames[0].save(tmp_path / "a.png")
    frames[0].save(tmp_path / "b.tif", save_all=True, append_images=frames[1:])
    assert "several frames" in read_data(tmp_path).read(slice(None)).problems[1]


def test_two_columns_that_could_hold_the_labels(saved):
    path = saved("class,a,target\n3,0.5,1\n1,0.25,0\n")
    with pytest.raises(InputError, match=r"'class', 'target'.*--label-column"):
        read_data(path)
    assert read_data(path, label_column="target").labels.tolist() == [1, 0]
    assert read_data(path, ignore=["class"]).labels.tolist() == [1, 0]


def test_an_empty_column_in_a_parquet_file_of_labels(saved, tmp_path):
    table = {"note": [None] * 3, "id": ["r", "q", "007"], "label": [2, 1, 0], "fold": [7, 7, 7]}
    pd.DataFrame(table).to_parquet(tmp_path / "y.parquet")
    assert read_data(saved(CLEAN), tmp_path / "y.parquet").labels.tolist() == [0, 1, 2]
