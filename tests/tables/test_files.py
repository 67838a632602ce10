"""Files as people save them: each gives the clean rows, or a message that names the cause."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold

import krkgpu
from krkgpu.benchmarking.splits.data_warnings import warnings_about
from krkgpu.support.errors import InputError
from krkgpu.support.sparse import dense
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.encoding.expansion import fit_features
from krkgpu.tables.generated.krk import DEPTH_WORDS, krk_text
from krkgpu.tables.loading import Inputs, krk_dataset, load_test, load_training, unlabelled_blocks
from krkgpu.tables.options import ReadOptions
from krkgpu.tables.splitting import count_training_rows, held_out_masks, split_rows
from tests.support import krk, shared, split_of

CLEAN = "x,z,y\n1.5,2.25,a\n3.0,4.75,b\n-2,1e-3,a\n7,8,b\n"
ROWS, LABELS = [[1.5, 2.25], [3.0, 4.75], [-2, 0.001], [7, 8]], [False, True, False, True]
ARFF = "@RELATION r\n@ATTRIBUTE x INTEGER\n@ATTRIBUTE\tz\tnumeric\n@ATTRIBUTE y {a,b}\n@DATA\n"


def file(content, name="data.txt"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def read(content, **options):
    return load_training(file(content), ReadOptions(**options))


def read_like(training, content, **options):
    return load_test(file(content), ReadOptions(**options), training.schema)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN, {}),
        ("\ufeff" + CLEAN[6:], {}),
        (CLEAN.replace("\n", "\r\n").rstrip(), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "  "), {}),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (CLEAN.replace("y\n", "y" + "," * 500 + "\n"), {}),
        (CLEAN.replace(",", "§"), {"delimiter": "§"}),
        (CLEAN.replace("8,b\n", '8,"b'), {}),
        ("\n" + CLEAN.replace("\n", "\n\n,,\n"), {}),
        ('"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"', {}),
        (CLEAN.replace(",a", ",'a'").replace("-2", "\u22122"), {}),
        (CLEAN.upper(), {"label": "y", "positive": "b"}),
        (CLEAN.replace("8,b", "8,B"), {}),
        ("My measurements\n\n" + CLEAN, {"skip_rows": 1}),
        (CLEAN.replace("x", "é").encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("utf-16"), {}),
        (CLEAN.encode("utf-16-le"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {}),
        ("My measurements\n" + CLEAN, {}),
        ("Results,,\n,,\nOf May,,\n" + CLEAN, {}),
        ("x,note,z,y\n1.5,,2.25,a\n3,,4.75,b\n-2,,.001,a\n7,,8,b", {}),
        (gzip.compress(CLEAN.encode(), mtime=0), {}),
        (
            "y,id,x,z\na,p,1.5,2.25\nb,q,3,4.75\na,r,-2,.001\nb,s,7,8",
            {"label": "1", "drop": ["ID"]},
        ),
        (CLEAN + "?,1,a\n5,5,\n", {"missing": "drop"}),
        ("-1 1:1.5 2:2.25\n+1 1:3 2:4.75 # note\n\n-1 1:-2 2:1e-3 \n1.0 1:7 2:8", {}),
        ("0 0:1.5 1:2.25\n1 0:3 1:4.75\n0 0:-2 1:1e-3\n1 0:7 1:8", {}),
        ("-1 2:2.25 1:1.5\n1 qid:4 2:4.75 1:3\n-1 2:1e-3 1:-2\n1 1:7 2:8", {}),
        (ARFF + CLEAN[6:].replace(",", "\t"), {}),
        (ARFF.replace("a,b", "a b") + CLEAN[6:].replace("\n", " % A remark\n"), {}),
        (ARFF.replace(" r\n", " my data\n").replace("y {", "y{") + CLEAN[6:], {}),
        (ARFF + "{0 1.5,1 2.25}\n3,4.75,b\n{0 -2,1 0.001},{1}\n7,8,b {1}\n", {}),
        ("% A comment\n" + ARFF + CLEAN[6:], {}),
        (ARFF + "{0 1.5,1 2.25}\n{0 3,1 4.75,2 b}\n{0 -2,1 0.001}\n{0 7,1 8,2 b}\n", {}),
    ],
)
def test_other_forms_give_the_clean_rows(content, options):
    data = read(content, **options)
    assert (data.x.tolist(), data.y.tolist()) == (ROWS, LABELS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("x,z,y\n", "--header|no rows|one label"),
        (CLEAN + '"1,23",1,a', "line 6, column 'x'.*column of numbers"),
        ("x,y\n5%,a\n$6,b\n5%,a\n5%,b", "line 2, column 'x'.*column of numbers"),
        (CLEAN + "\n4,oops,a", "line 7, column 'z': 'oops'"),
        (CLEAN + "4,1_000,a", "'1_000'"),
        (CLEAN + "4,inf,a", "line 6, column 'z'"),
        (CLEAN + "4,1e200,a", "past the limit"),
        ("1,oops,a\n2,3,b\n4,5,a\n6,7,b", "line 1, column 2: 'oops'.*--header"),
        ("400,410,kind\n1,2,a\n3,4,b\n5,6,a\n7,8,b", "'kind'.*--header"),
        (CLEAN + "4,5", "line 6 has 2 fields"),
        (CLEAN + "4,5,a,6", "line 6 has 4 fields"),
        (CLEAN + '4,"5,a\n1,2,b', "line 6"),
        (CLEAN + '4,5,"a\n1,2,b', "line 6 opens a quote that is never closed"),
        (
            "".join(f"{k},{20 + k % 60}\n" for k in range(3000)),
            "measurements.*--label.*--multiclass",
        ),
        ("".join(f"{k},name{k}\n" for k in range(40)), "--header|IDs.*--label"),
        ("".join(f"{k},c{k % 301}\n" for k in range(3010)), "301 classes, and the limit is 300"),
        (CLEAN.replace(",b", ",a"), "one label"),
        ("id,y\n" + "".join(f"p{k},{k % 2}\n" for k in range(20)), "look like IDs.*--feature"),
        ("a\nb\nc\n", "at least one feature"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        ("1 1:1\n-1 3:1 2:1 3:2", "line 2 has index 3 twice"),
        ("1 1:1\n-1 1:1e200", "line 2, column 1.*past the limit"),
        (b"PK\x03\x04 not a workbook", "cannot be read as an Excel workbook"),
        (b"PAR1\x15 cut short", "cannot be read as a Parquet file"),
        (ARFF + "1,2,a\n3,4", "line 7.*one value for each attribute"),
        (ARFF + "1,2,a\n3,4,b,{-1}", "line 7.*weight"),
        (ARFF.replace("INTEGER", "relational") + "1,2,a", "line 2.*the type must be"),
        ("1 1:1\n-1 99999999999999:1", "line 2.*limit|features.*limit"),
        ("1 1:1\n-1 1:2\n\n1 1:x\n-1 2:1", "line 4 is not LIBSVM"),
        (ARFF + "1,2,a\n3,4,c", "line 7 is not valid ARFF"),
        (ARFF + "1,2,a\n3,x,b\n4,5,a", "line 7, column 'z': 'x'"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_byte_order_mark_does_not_make_a_header():
    assert read(b"\xef\xbb\xbf1.5,2,a\n3,4,b").x.tolist() == [[1.5, 2], [3, 4]]


def test_arff_with_quotes_and_comments():
    data = read(
        "@RELATION r\n@ATTRIBUTE 'a b' REAL\n@ATTRIBUTE c { 'no, never', yes }\n@DATA\n"
        "1,'no, never'\n% x\n2, yes"
    )
    assert (data.x.tolist(), data.y.tolist()) == ([[1], [2]], [False, True])
    assert (data.classes, data.schema.columns[0].name) == (("no, never", "yes"), "a b")


def test_a_libsvm_file_takes_the_training_files_width_and_first_index():
    training = read("1 1:1 3:2\n-1 2:1")
    assert read_like(training, "1 1:1 2:4").x.tolist() == [[1, 4, 0]]
    past = read_like(training, "1 3:1 9:4")
    assert past.x.tolist() == [[0, 0, 1]] and "1 value past" in past.warnings[0]
    assert read_like(read("1 0:1 2:2\n-1 1:1"), "1 1:1 2:4").x.tolist() == [[0, 1, 4]]
    with pytest.raises(InputError, match="index 0"):
        read_like(training, "1 0:1")
    assert unlabelled(training, "2:4\n1:1").tolist() == [*([0, 4, 0], [1, 0, 0])]


@pytest.mark.parametrize(
    ("labels", "positive", "classes"),
    [
        ("10 9", None, ("9", "10")),
        ("+1 -1", None, ("-1", "+1")),
        ("yes no", None, ("no", "yes")),
        ("1 -1", "-1.0", ("1", "-1")),
        ("0 1 2", "0", ("not 0", "0")),
    ],
)
def test_the_positive_class(labels, positive, classes):
    content = "".join(f"{k}.5,{label}\n" for k, label in enumerate(labels.split() * 2))
    assert read(content, positive=positive).classes == classes


def test_a_test_file_is_matched_by_name_and_its_labels_are_checked():
    training = read(CLEAN)
    assert read_like(training, "Y,note,Z,X\nb,hello,2,1").x.tolist() == [[1, 2]]
    assert read_like(training, "1,2,b").y.tolist() == [True]
    for content, cause in (
        ("x,w,y\n1,2,a", "lacks the training file's columns z"),
        ("1,2,3,4,a", "has 5 columns"),
        ("1,2", "lacks the label column"),
        ("1,2,c", "labels that the training file does not: c"),
    ):
        with pytest.raises(InputError, match=cause):
            read_like(training, content)


def unlabelled(training, content, **options):
    """Return a row for each line of output, with NaN for one that gets no prediction."""
    rows = []
    for block in unlabelled_blocks(
        file(content), ReadOptions(**options), training.schema, [], Diagnostics()
    ):
        rows.append(np.full((len(block.used), block.x.shape[1]), np.nan))
        rows[-1][block.used] = dense(block.x)
    return np.vstack(rows)


def test_gaps_shift_neither_columns_nor_rows():
    training, nan = read(CLEAN), np.nan
    for content, rows in (
        (",2,a\n,4,b", [[nan, 2], [nan, 4]]),
        ("1,\n3,", [[1, nan], [3, nan]]),
        ("x,z\n1,2\n,\n\n3,4", [[1, 2], [nan, nan], [3, 4]]),
    ):
        np.testing.assert_equal(unlabelled(training, content, missing="mean"), rows)
    assert len(unlabelled(training, "1,2\n,\n3,4")) == 2
    assert len(unlabelled(training, "1,2\n,\n,\n", missing="mean")) == 1
    assert read("a,1,\nb,2,\na,3,7\nb,4,", label="1", missing="mean").x.shape == (4, 2)


def test_an_absent_dropped_column_is_not_taken_for_an_absent_label():
    words, numbers = (read(f"id,x,z,y\n7,1,2,{a}\n9,3,4,{b}", drop=["id"]) for a, b in ("ab", "01"))
    for content in ("7,5,6,a", "7,5,6", "5,6,a", "5,6"):
        assert unlabelled(words, content).tolist() == [[5, 6]]
    assert read_like(numbers, "5,6,1").x.tolist() == [[5, 6]]
    with pytest.raises(InputError, match="either the label or the dropped column"):
        unlabelled(numbers, "5,6,1")


def test_one_number_in_two_spellings():
    training = read("code;y\n1;0,0\n2;1,0\n1;0,0\n2;1,0", categorical=["code"], decimal=",")
    test = read_like(training, "code,class\n2.0,1\n1.0,0", decimal=".")
    assert (test.x.tolist(), test.y.tolist()) == ([[1], [0]], [True, False])


def test_categories_and_means_come_from_the_training_rows():
    data = read("n,colour,y\n1,red,a\n3,blue,b\n2,red,a\n2,red,b\n99,green,a\n?,,b", missing="mean")
    features, _ = fit_features(data.x[:4], data.schema, "raw")
    assert features.apply(data.x[[1, 4, 5]]).tolist() == [[3, 1, 0], [99, 0, 0], [2, 0.25, 0.75]]
    assert "2 missing values filled" in " ".join(data.warnings)
    unseen = read_like(data, "5,pink,a").x
    assert features.apply(unseen).tolist() == [[5, 0, 0]]


@pytest.mark.parametrize("gap", ["", "NaN"])
def test_a_gap_can_be_refused(gap):
    with pytest.raises(InputError, match=r"line 6, column 'z': a value is missing \(1 in all"):
        read(CLEAN + f"4,{gap},a", missing="refuse")


def test_truth_values_match_in_any_letter_case():
    data = read("n,paid,y\n1,True,a\n3,False,b\n2,True,a")
    later = read_like(data, "n,paid,y\n1,TRUE,a\n3,FALSE,b\n2,true,a")
    assert later.x.tolist() == data.x.tolist() and not later.warnings


def test_new_categories_are_shown_with_their_column():
    data = read("n,town,y\n1,Lyon,a\n3,Nice,b\n2,Lyon,a")
    [warning] = read_like(data, "n,town,y\n1,Orléans,a\n3,Nice,b").warnings
    assert "column 'town'" in warning and warning.endswith("such as 'Orléans'")


def test_a_later_file_does_not_take_the_training_files_encoding():
    content = "n,town,y\n1,Orléans,a\n3,Nice,b\n2,Nice,a"
    data = read(content.encode("cp1252"), encoding="cp1252")
    assert read_like(data, content).x.tolist() == data.x.tolist()


def test_a_column_can_be_declared_categorical():
    content = "doors,y\n2,a\n4,b\n5more,a\n2,b"
    assert read(content, categorical=["doors"]).schema.columns[0].categories == ["2", "4", "5more"]


def test_distances_between_the_pieces():
    features, _ = fit_features(krk().x, krk().schema, "distances")
    assert features.apply(np.array([[1.0, 2, 8, 4, 3, 7]]))[0, 6:].tolist() == [7, 2, 2, 5, 5, 3]
    with pytest.raises(InputError, match="six coordinates"):
        fit_features(np.zeros((2, 2)), read(CLEAN).schema, "distances")


def test_warnings_name_their_option():
    def warnings(data, rows):
        return warnings_about(Inputs(data, None, ReadOptions()), split_of(data, rows, folds=2))

    data = read("".join(f"{k},{k * k}.5,{int(k % 5 > 0)}\n" for k in range(60)))
    options = [line.split("--")[-1].split()[0] for line in warnings(data, 25)]
    assert options == ["positive"]
    assert read(CLEAN).warnings == warnings(krk(), 5000) == []


def test_fractions_and_strata():
    assert count_training_rows(100, 0.29, False) == 29
    y = np.arange(1000) < 100
    for seed in range(5):
        train, test = split_rows(1000, 250, seed, y)
        assert (len(train), y[train].sum()) == (250, 25) and sorted([*train, *test]) == [
            *range(1000)
        ]


@pytest.mark.parametrize("folds", [2, 3, 5, 7])
def test_the_folds_are_scikit_learns(folds):
    for seed in range(30):
        y = np.digitize(
            np.random.RandomState(seed).permutation(40 + seed), [7, 14 + seed][: 1 + seed % 2]
        )
        expected = [held.tolist() for _, held in StratifiedKFold(folds).split(y, y)]
        assert [np.flatnonzero(m).tolist() for m in held_out_masks(y, folds)] == expected


def assert_default_problem(data):
    ours, default = split_of(data, 5000), split_of(krk(), 5000)
    assert np.array_equal(ours.problem.x, default.problem.x)
    assert np.array_equal(ours.test_inputs, default.test_inputs) and np.array_equal(data.y, krk().y)


@pytest.mark.parametrize("form", ["windows", "upper case", "numbers"])
def test_krk_needs_no_flag(form):
    text = krk_text()
    if form == "numbers":
        for number, letter in enumerate("abcdefgh", 1):
            text = text.replace(f"{letter},", f"{number},")
    data = read(
        {"windows": "\ufeff" + text.replace("\n", "\r\n"), "upper case": text.upper()}.get(
            form, text
        )
    )
    assert data.classes == ("not draw", "draw")
    assert_default_problem(data)


@pytest.mark.parametrize(
    ("name", "positive"),
    [
        ("krkopt.data", None),
        ("krk-forms/header-long-king_rook_vs_king.csv", None),
        ("krk-forms/weka-kropt.arff", None),
        ("krk-forms/pmlb-krkopt.tsv.gz", "0"),
    ],
)
def test_public_krk_forms_give_exactly_the_default_problem(name, positive):
    assert_default_problem(load_training(shared(f"data/{name}"), ReadOptions(positive=positive)))


@pytest.mark.parametrize("name", ["pmlb-krkopt.tsv.gz", "aicrowd-train.csv"])
def test_a_numeric_code_for_a_draw_is_never_guessed(name):
    assert len(load_training(shared(f"data/krk-forms/{name}"), ReadOptions()).classes) == 18


def test_a_count_of_rings_is_refused_unless_it_is_said_to_be_classes():
    with pytest.raises(InputError, match=r"28 different values.*--label.*--multiclass"):
        load_training(shared("data/abalone_scale"), ReadOptions())
    assert (
        len(load_training(shared("data/abalone_scale"), ReadOptions(multiclass=True)).classes) == 28
    )


def test_the_classes_of_krk_are_the_draw_and_then_the_depths():
    read_back, generated = (
        read(krk_text(), multiclass=True),
        krk_dataset(8, ReadOptions(multiclass=True)),
    )
    assert read_back.classes == generated.classes == ("draw", *DEPTH_WORDS)
    assert (
        read_back.y.tolist()
        == generated.y.tolist()
        == (krkgpu.load_krk(multiclass=True)[1] + 1).tolist()
    )


@pytest.mark.parametrize(
    ("name", "options", "shape", "positive", "positives"),
    [
        ("krk-forms/course-crlf-duprow-krkopt.data", {}, (28_057, 6), "draw", 2797),
        ("krk-forms/aicrowd-train.csv", {"positive": "-1"}, (22_444, 6), "-1", 2253),
        ("heart_scale", {}, (270, 13), "1", 120),
        ("german.numer", {}, (1000, 24), "1", 300),
        ("svmguide1", {}, (3089, 4), "1", 2000),
        ("phoneme.csv", {}, (5404, 5), "1", 1586),
        ("mammography.csv", {}, (11_183, 6), "1", 260),
        ("credit.a.arff", {"missing": "mean"}, (690, 15), "-", 383),
        ("credit.a.arff", {"missing": "drop", "positive": "+"}, (653, 15), "+", 296),
        ("vehicle.arff", {"positive": "van"}, (846, 18), "van", 199),
    ],
)
def test_public_files(name, options, shape, positive, positives):
    data = load_training(shared(f"data/{name}"), ReadOptions(**options))
    assert (data.x.shape, data.classes[1], data.y.sum()) == (shape, positive, positives)


def test_the_weights_that_arff_rows_end_in():
    data = read(ARFF + "1,2,a,{3}\n3,4,b\n{0 5,2 b}, {0.5}\n6,7,a,{0}")
    assert (data.x.tolist(), data.weights.tolist()) == ([[1, 2], [3, 4], [5, 0]], [3, 1, 0.5])


@pytest.mark.parametrize("other", ["Lyon!", "Ly\u00f4n"])
def test_spellings_of_one_label_are_shown(other):
    towns = ["Lyon", other, "Nice", "A+", "A-"] * 4
    [warning] = read("x,y\n" + "".join(f"{k}.5,{town}\n" for k, town in enumerate(towns))).warnings
    assert "'Lyon'" in warning and repr(other) in warning and "A+" not in warning


def test_lists_of_columns_and_names_with_commas():
    content = 'a,"b,c",b,c,x,y\n1,2,3,4,5,p\n6,7,8,9,0,q'
    assert read(content, drop=["a, B"]).x.tolist() == [[2, 4, 5], [7, 9, 0]]
    assert read(content, drop=["b,c", "1,5"]).x.tolist() == [[3, 4], [8, 9]]
    assert len(read(content, categorical=["a,x"]).schema.columns[4].categories) == 2
