"""Labels and splits from tables and lists, as people save and type them."""

import pytest
from sample_data import load, noise, save

from cl_sweeps.errors import SettingError

PICTURES = noise(12, 16, 16, 3)
LABELS = ["cat", "dog"] * 6
NAMES = [f"p{i}.png" for i in range(12)]
EVERY, TRAIN, TEST = range(12), range(8), range(8, 12)


def rows(form="{name},{label}", numbers=EVERY, labels=LABELS):
    fields = (
        {"i": i, "name": NAMES[i], "stem": f"p{i}", "label": labels[i], "n": i % 2, "m": 1 - i % 2, "third": i % 3}
        | {"split": "train" if i in TRAIN else "test", "held": i in TEST}
        for i in numbers
    )
    return "".join(form.format(**values) + "\n" for values in fields)


def write(root, files, place="images/{name}"):
    for picture, path in zip(PICTURES, rows(place).splitlines(), strict=True):
        save(root / path, picture)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def read(root, **settings):
    """The label of each picture that is used, by its number, in the training, test and validation splits."""
    data = load(root, **settings)
    numbers = {picture.tobytes(): i for i, picture in enumerate(PICTURES)}
    found = [(numbers[one.tobytes()], data.classes[label]) for one, label in zip(data.pixels, data.labels, strict=True)]
    assert len(dict(found)) == len(found)
    end = data.train_count + data.test_count
    return [dict(part) for part in (found[: data.train_count], found[data.train_count : end], found[end:]) if part]


def labelled(*splits, labels=LABELS):
    return [{i: labels[i] for i in split} for split in splits]


CLEAN = "image,label\n" + rows()
SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "a title": "Pets, labelled 1/2/2024\n\n" + CLEAN,
    "a padded title": "sep=;\nPets;\n;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "quotes": '"image","label","note"\n' + rows('"{name}","{label}","one, or\ntwo"'),
    "stray spaces": " image , label \n" + rows(' {name} , "{label}" '),
    "upper case": "IMAGE,LABEL\n" + rows().replace("p", "P").replace("ng", "NG"),
    "one label in another case": CLEAN.replace("cat", "Cat", 1),
    "other names, other order": "Tierart,Datei\n" + rows("{label},{name}"),
    "no header": rows(),
    "no extension": "id,breed\n" + rows("{stem},{label}"),
    "another extension": rows("{stem}.jpg,{label}"),
    "backslashes": rows(".\\images\\{name},{label}"),
    "another machine's paths": rows("C:\\Users\\me\\pictures\\{name},{label}"),
    "an index, and other columns": ",file,width,label,site,score\n"
    + rows("{i},{name},1{third},{label},s{third},0.{i}"),
    "number and name": "file,label,class_name\n" + rows("{name},{n},{label}"),
    "one-hot": "image,cat,dog\n" + rows("{stem},{m}.0,{n}.0"),
    "other order of rows": rows(numbers=EVERY[::-1]),
    "a row twice": CLEAN + rows(numbers=[3]),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_the_same_table_however_it_was_saved(tmp_path, name):
    digest = load(write(tmp_path / "folders", {}, "{label}/{name}")).digest
    root = write(tmp_path / "table", {"pets.csv": SAME_TABLE[name]})
    assert read(root) == labelled(EVERY)
    assert load(root).digest == digest


@pytest.mark.parametrize(
    "pair", [("007", "NA"), ("None", "null"), ("007", "7"), ("golden retriever", "pug"), ("café", "thé")]
)
@pytest.mark.parametrize(("form", "encoding"), [("{name},{label}", "utf-8"), ("{name} {label}", "cp1252")])
def test_labels_stay_as_they_are_written(tmp_path, pair, form, encoding):
    write(tmp_path, {"labels.txt": rows(form, labels=pair * 6).encode(encoding)})
    assert read(tmp_path) == labelled(EVERY, labels=pair * 6)


def lists(form, suffix="txt", header="", folder=""):
    return {
        f"{folder}{split}.{suffix}": header + rows(form, part) for split, part in (("train", TRAIN), ("test", TEST))
    }


CUB = {
    "images.txt": rows("{i} {label}/{i}.png"),
    "train_test_split.txt": rows("{i} 1", TRAIN) + rows("{i} 0", TEST),
    "image_class_labels.txt": rows("{i} {n}"),
    "bounding_boxes.txt": rows("{i} 1.0 2.0 {third}.0 4.0"),
}
SAME_SPLITS = {
    "a column": ({"a.csv": "file,label,Split\n" + rows("{name},{label},{split}")}, "{name}"),
    "a column with no header": ({"a.tsv": rows("{split}\t{name}\t{label}").replace("test", "TEST")}, "{name}"),
    "a flag": ({"a.csv": "file,label,is_test\n" + rows("{name},{label},{held}")}, "{name}"),
    "a mark": (
        {"a.csv": "file,label,test\n" + rows("{name},{label},", TRAIN) + rows("{name},{label},x", TEST)},
        "{name}",
    ),
    "a holdout": (
        {"a.csv": "file,label,group\n" + rows("{name},{label},{split}").replace("test", "holdout")},
        "{name}",
    ),
    "a holdout list": ({"holdout.txt": rows("{name}", TEST)}, "{label}/{name}"),
    "folders of tables": (
        {"labels/Training/a.csv": rows(numbers=TRAIN), "labels/test_set/a.csv": rows(numbers=TEST)},
        "{name}",
    ),
    "two tables": (lists("{name},{label}", "csv", "file,kind\n"), "images/{name}"),
    "lists with labels": (lists("images/{name} {label}"), "images/{name}"),
    "lists with spaces in paths": (lists("my images/{name} {label}"), "my images/{name}"),
    "lists with numbers for folders": (lists("{label}/{name} {n}"), "{label}/{name}"),
    "lists alone": (lists("{label}/{name}"), "{label}/{name}"),
    "a test list alone": ({"test.txt": rows("{name}", TEST)}, "{label}/{name}"),
    "lists and a table": (lists("{stem}") | {"labels.csv": CLEAN}, "{name}"),
    "folders and a table": ({"labels.csv": CLEAN}, "{split}_images/{name}"),
    "a table for the test folder alone": (
        {"test/annotations.txt": rows("{name}\t{label}\t0\t{third}\t{n}\t9", TEST)},
        None,
    ),
    "headers that differ": (
        {"train.csv": "file,label\n" + rows(numbers=TRAIN), "test.csv": "image,truth\n" + rows(numbers=TEST)},
        "{name}",
    ),
    "a table in each split": (
        {
            f"{s}/_classes.csv": "filename, cat, dog\n" + rows("{name}, {m}, {n}", p)
            for s, p in [("train", TRAIN), ("valid", TEST)]
        },
        "{split}/{name}",
    ),
    "names in one table, numbers in both": (
        {
            "train.csv": "file,label,class_name\n" + rows("{name},{n},{label}", TRAIN),
            "test.csv": "file,label\n" + rows("{name},{n}", TEST),
        },
        "{name}",
    ),
    "a folder for each list": (
        {"lists/train/files.txt": rows("{name}", TRAIN), "lists/test/files.txt": rows("{name}", TEST)},
        "{label}/{name}",
    ),
    "numbers for names": (lists("{i},{i},{label}", "csv", ",id,label\n"), "{i:04}.png"),
    "CUB-200": (CUB, "images/{label}/{i}.png"),
    "Food-101": (
        lists("{label}/{i}", folder="meta/") | {"meta/classes.txt": "cat\ndog\n", "meta/train.json": "{}"},
        "images/{label}/{i}.png",
    ),
}


@pytest.mark.parametrize("name", SAME_SPLITS)
def test_the_same_splits_however_they_were_given(tmp_path, name):
    files, place = SAME_SPLITS[name]
    write(tmp_path / "wrapper", files, place or "{split}/{label}/{name}")
    for path in [] if place else list(tmp_path.glob("*/test/*/*.png")):
        path.rename(path.parents[1] / path.name)
    assert read(tmp_path) == labelled(TRAIN, TEST)


def test_a_validation_list_beside_a_test_list(tmp_path):
    parts = {"trainval": TRAIN, "val": range(6, 8), "test": TEST}
    write(tmp_path, {f"{name}.txt": rows("{name} {label}", part) for name, part in parts.items()})
    assert read(tmp_path) == labelled(range(6), TEST, range(6, 8))


def test_an_unlabelled_test_split_and_its_sample_submission_are_not_used(tmp_path):
    files = {
        "train.csv": "id,sex,label\n" + rows("{i},{third},{label}", TRAIN),
        "test.csv": "id,sex\n" + rows("{i},{third}", range(4)),
        "sample_submission.csv": "id,label\n" + rows("{i},{label}", range(4)),
    }
    write(tmp_path, files, "{split}/{i}.png")
    for i in TEST:  # the numbers start again in the test folder
        (tmp_path / f"test/{i}.png").rename(tmp_path / f"test/{i - 8}.png")
    assert read(tmp_path) == labelled(TRAIN)
    assert "left out: 4, such as test/0.png" in " ".join(load(tmp_path).notes)


def test_a_name_that_each_class_has_is_found_by_its_label(tmp_path):
    for i in EVERY:
        save(tmp_path / LABELS[i] / f"{i // 2}.png", PICTURES[i])
    table = "".join(f"{i // 2}.png,{LABELS[i]},{'train' if i in TRAIN else 'test'}\n" for i in EVERY)
    (tmp_path / "all.csv").write_text(table)
    assert read(tmp_path) == labelled(TRAIN, TEST)


def test_what_a_table_and_the_folder_do_not_share_is_left_out_with_a_note(tmp_path):
    table = "file,label\ngone.png,cat\n" + rows(numbers=range(9)) + "p9.png,\np10.png,-1\n"
    assert read(write(tmp_path, {"a.csv": table})) == labelled(range(9))
    notes = " ".join(load(tmp_path).notes)
    assert "not there are left out: 1, such as gone.png" in notes
    assert "left out: 3, such as images/p9.png" in notes


def test_one_label_for_all_test_images_is_a_placeholder(tmp_path):
    write(tmp_path, {"train.csv": rows(numbers=TRAIN), "test.csv": rows("{name},?", TEST)})
    assert read(tmp_path) == labelled(TRAIN)


def test_two_columns_of_numbers_that_could_name_the_images_are_refused(tmp_path):
    table = "id,bild,label\n" + "".join(f"{i + 1},{i},{LABELS[i]}\n" for i in EVERY)
    with pytest.raises(SettingError, match="several columns of numbers"):
        load(write(tmp_path, {"a.csv": table}, "{i}.png"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.csv": CLEAN}, "lies in a held-out folder but is listed for training"),
        ({"all.csv": rows(numbers=TRAIN) + rows("{name},cat", TEST)}, "'dog' has no test images"),
    ],
)
def test_a_table_does_not_bring_a_test_folder_into_training(tmp_path, files, message):
    with pytest.raises(SettingError, match=message):
        load(write(tmp_path, files, "{split}/{name}"))


def test_a_long_table_of_which_few_images_are_there(tmp_path):
    gone = [f"q{i}.png,cat\n" for i in range(50_000)]
    write(tmp_path, {"a.csv": "file,label\n" + "".join(gone[:3001]) + rows() + "".join(gone[3001:])})
    assert read(tmp_path) == labelled(EVERY)


def test_na_among_numbers_is_no_class(tmp_path):
    write(tmp_path, {"a.csv": rows(labels=["0", "1.0", "NA"] * 4)})
    assert read(tmp_path) == [{i: str(i % 3) for i in EVERY if i % 3 < 2}]


def test_lists_of_numbered_images_may_lie_outside_the_data(tmp_path):
    write(tmp_path, CUB, "images/{label}/{i}.png")
    assert read(tmp_path / "images", labels="../image_class_labels.txt") == labelled(TRAIN, TEST, labels="01" * 6)


def test_a_missing_image_is_not_taken_for_its_namesake(tmp_path):
    files = lists("{label}/{name}")
    files["test.txt"] += "dog/p0.png\nfox/p2.png\n"
    write(tmp_path, files, "{label}/{name}")
    assert read(tmp_path) == labelled(TRAIN, TEST)


def test_part_folders_are_no_classes(tmp_path):
    write(tmp_path, {"labels.csv": "image,kind\n" + rows()}, "photos_part_{third}/{name}")
    assert read(tmp_path) == labelled(EVERY)
    assert "Labels are read from labels.csv (kind)." in load(tmp_path).notes


@pytest.mark.parametrize(("column", "place"), [("dx", "scans_part_{third}/{name}"), ("diagnosis", "s{third}/{name}")])
def test_folders_of_parts_or_sites_do_not_choose_the_column(tmp_path, column, place):
    write(tmp_path, {"a.csv": f"image,site,{column}\n" + rows("{name},s{third},{label}")}, place)
    with pytest.raises(SettingError, match="several columns that could be the labels"):
        load(tmp_path)
    assert read(tmp_path, label_column=column) == labelled(EVERY)


def test_masks_beside_the_lists_are_not_taken_for_the_images(tmp_path):
    write(tmp_path, lists("{stem} {label}", folder="annotations/"))
    for name in NAMES:
        save(tmp_path / "annotations/trimaps" / name, noise(16, 16))
    assert read(tmp_path) == labelled(TRAIN, TEST)
    (tmp_path / "annotations").rename(tmp_path / "extras")
    with pytest.raises(SettingError, match=r"could be any of extras/trimaps/p8\.png, images/p8\.png"):
        load(tmp_path)


def test_folders_that_are_laid_out_alike_each_follow_their_own_table(tmp_path):
    for site, part in (("north", range(6)), ("south", range(6, 12))):
        for i in part:
            save(tmp_path / site / f"images/p{i % 6}.png", PICTURES[i])
        (tmp_path / site / "a.csv").write_text("file,kind\n" + rows(numbers=range(6)))
    assert read(tmp_path, label_column="kind") == labelled(EVERY)


def test_a_chosen_table_brings_its_namesakes_in_the_other_splits(tmp_path):
    write(tmp_path, {"train/a.csv": rows(numbers=TRAIN), "test/a.csv": rows(numbers=TEST)}, "{split}/{name}")
    assert read(tmp_path, labels="train/a.csv") == labelled(TRAIN, TEST)


def test_a_holdout_list_does_not_join_a_test_list(tmp_path):
    parts = {"train": range(6), "holdout": range(6, 8), "test": TEST}
    write(tmp_path, {f"{name}.txt": rows("{name} {label}", part) for name, part in parts.items()})
    assert read(tmp_path) == labelled(range(6), TEST)


def test_a_table_of_pictures_of_the_classes_leaves_the_splits_alone(tmp_path):
    files = lists("{split}/{label}/{name},{label}", "csv", "Path,ClassId\n")
    write(
        tmp_path,
        files | {"Meta.csv": "Path,ClassId,Shape\nMeta/a.png,cat,0\nMeta/b.png,dog,0\n"},
        "{split}/{label}/{name}",
    )
    for name in "ab":
        save(tmp_path / f"Meta/{name}.png", noise(16, 16))
    assert read(tmp_path) == labelled(TRAIN, TEST)


def test_a_spreadsheets_errors_are_no_class(tmp_path):
    write(tmp_path, {"a.csv": rows(labels=[*LABELS[:10], "#N/A", "#REF!"])})
    assert read(tmp_path) == labelled(range(10))


@pytest.mark.parametrize("both", ["cat dog", "dog|cat", "cat, dog"])
def test_several_labels_in_a_cell_are_one_class_only_on_request(tmp_path, both):
    labels = ["cat", "dog", both] * 4
    write(tmp_path, {"a.csv": "file,labels\n" + rows('{name},"{label}"', labels=labels)})
    with pytest.raises(SettingError, match="looks like several labels"):
        load(tmp_path)
    assert read(tmp_path, label_column="labels") == labelled(EVERY, labels=labels)


@pytest.mark.parametrize(
    "files",
    [
        {"sizes.csv": "file,width,height\n" + rows("{i}.png,1{third},1{n}")},
        {"some.csv": "file,photographer,species\n" + rows("{i}.png,{third},{label}", TRAIN)},
        {"history.csv": "epoch,loss,best\n" + rows("{i},0.{i},{third}")},
        {"test_results.csv": "file,label\n" + rows("{i}.png,{label}", TEST)},
        {"misclassified_test.csv": rows("{i}.png,{label}", TEST), "train_notes.txt": "0.png is dark\n"},
        {"names.csv": "id,label\n0,cat\n1,cow\n2,dog\n"},
        {"captions.txt": rows("{i}.png,picture {i} of a {label}"), "blurred.txt": "3.png\n"},
        {"notes.txt": "These are pets.\nSee\n0.png first\nand then\nthe rest.", "classes.txt": "0 cat\n1 dog\n"},
        {"cat/0.txt": "1 0.5 0.5 0.1 0.1", "empty.csv": "", "labels.xlsx": b"\x00\xff"},
    ],
)
def test_other_files_leave_class_folders_as_they_are(tmp_path, files):
    assert read(write(tmp_path, files, "{label}/{i}.png")) == labelled(EVERY)


@pytest.mark.parametrize("labels", [["x", "y", "z"] * 4, ["dog", "cat"] * 6, ["dog", *LABELS[1:]]])
def test_folders_and_a_table_that_disagree_need_a_choice(tmp_path, labels):
    write(tmp_path, {"meta/a.csv": "file,label\n" + rows(labels=labels)}, "{label}/{name}")
    with pytest.raises(SettingError, match=r"two readings.*data\.labels=meta/a\.csv or data\.labels=folders"):
        load(tmp_path)
    assert read(tmp_path, labels="folders") == labelled(EVERY)
    assert read(tmp_path, labels="meta/a.csv") == labelled(EVERY, labels=labels)


def test_several_columns_need_a_choice(tmp_path):
    write(tmp_path, {"a.csv": "file,Fine Label,site\n" + rows("{name},{label},s{third}")})
    with pytest.raises(SettingError, match=r"Fine Label, site\. Set data\.label_column="):
        load(tmp_path)
    assert read(tmp_path, label_column="fine_label") == labelled(EVERY)
    assert load(tmp_path, label_column="site").classes == ["s0", "s1", "s2"]


def test_a_chosen_list_brings_its_own_other_splits(tmp_path):
    files = {"train1.txt": TRAIN, "test1.txt": TEST, "train2.txt": range(4, 12), "test2.txt": range(4)}
    write(tmp_path, {name: rows("{name}", part) for name, part in files.items()}, "{label}/{name}")
    with pytest.raises(SettingError, match=r"would leak.*data\.labels="):
        load(tmp_path)
    assert read(tmp_path, labels="train2.txt") == labelled(range(4, 12), range(4))


def test_a_label_file_outside_the_data_is_followed_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "data", {"../mine.dat": CLEAN})
    assert read(tmp_path / "data", labels="mine.dat") == labelled(EVERY)
    (tmp_path / "mine.dat").write_text(CLEAN.replace("dog", "fox"))
    assert load(tmp_path / "data", labels="mine.dat").classes == ["cat", "fox"]


def test_the_cache_follows_a_table(tmp_path):
    assert read(write(tmp_path, {"a.csv": CLEAN})) == labelled(EVERY)
    (tmp_path / "test.txt").write_text(rows("{name}", TEST))
    assert read(tmp_path) == labelled(TRAIN, TEST)
    (tmp_path / "a.csv").write_text(CLEAN.replace("dog", "fox"))
    assert load(tmp_path).classes == ["cat", "fox"]


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"a.csv": CLEAN + "p0.png,dog\n"}, {}, "p0.png has the label 'cat' in a.csv, and 'dog'\\. Give"),
        ({"a.csv": CLEAN, "b.csv": CLEAN.replace("dog", "fox")}, {}, r"data\.labels= to the one file"),
        (
            {"train.csv": CLEAN, "test.csv": rows(numbers=TEST)},
            {},
            "p8.png is a training image in train.csv and a test",
        ),
        ({"train.csv": CLEAN, "val.txt": "P8\n"}, {}, "would leak"),
        ({"a.csv": "file,label,split\n" + rows("{name},{label},{third}")}, {}, "has the split '0'"),
        ({"a.csv": CLEAN.replace("p3.png,dog", "p3.png,dog, small")}, {}, "p3.png has 3 cells"),
        ({"a.csv": CLEAN.replace("p3.png,dog", 'p3.png,"dog')}, {}, "quote in the row of p3.png"),
        ({"a.csv": rows(labels="aA" * 6)}, {}, "could be one class or two"),
        ({"a.csv": "file,cat,dog\n" + rows("{name},{m},{n}").replace("1,0", "1,1", 1)}, {}, "no row has two"),
        ({"a.csv": "file,score\n" + rows("{name},0.{i}5")}, {}, r"data\.label_column= to one of score"),
        ({"a.csv": CLEAN}, {"label_column": "kind"}, "The columns are label"),
        ({"a.csv": CLEAN}, {"label_column": "label", "labels": "folders"}, "No table of labels is read"),
        ({"a.csv": CLEAN}, {"class_depth": 2}, "class_depth=2"),
        ({"a.csv": CLEAN}, {"class_depth": 1, "labels": "a.csv"}, "class_depth has no effect"),
        ({"a.csv": CLEAN}, {"labels": "b.csv"}, "b.csv is not a file"),
        ({"a.csv": "x,y\n1,2\n"}, {"labels": "a.csv"}, "names none of the images"),
        ({"labels.csv": rows("q{i},{label}")}, {}, "labels.csv is not a CSV or text file that names the images"),
        ({"a.csv": CLEAN, "test.txt": "gone/q1.png\n"}, {}, "test.txt lists images, but none that is in data.path"),
        ({"a.csv": CLEAN, "split.txt": rows("{name} {n}")}, {}, "has the split '0'"),
        ({"labels.xlsx": b"PK"}, {"labels": "labels.xlsx"}, "Save it as CSV"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, files, settings, message):
    with pytest.raises(SettingError, match=message):
        load(write(tmp_path, files), **settings)


def test_a_name_that_several_images_have_is_refused(tmp_path):
    save(tmp_path / "masks/p0.png", PICTURES[0])
    with pytest.raises(SettingError, match=r"p0\.png could be any of left/p0\.png, masks/p0\.png"):
        load(write(tmp_path, {"a.csv": CLEAN}, "left/{name}"))
