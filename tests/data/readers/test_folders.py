"""Class folders as people have them, and the cache that they are decoded into."""

import shutil
import unicodedata

import numpy as np
import pytest
from helpers import train
from PIL import ExifTags, Image
from sample_data import load, noise, save, write_classes

from cl_sweeps.data import cache, images, sources
from cl_sweeps.data.readers import decode
from cl_sweeps.data.readers.tree import Tree
from cl_sweeps.errors import SettingError


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("train", "test"),
        ("Train", "Test"),
        ("TRAIN", "val"),
        ("training_set", "Validation"),
        ("train", "holdout"),
        ("train_val", "test"),
        ("trainval", "test"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("my data/v2/train", "my data/v2/valid"),
    ],
)
def test_spellings_of_splits(tmp_path, first, second):
    expected = [write_classes(tmp_path / first), write_classes(tmp_path / second, count=2, seed=1)]
    data = load(tmp_path)
    assert (data.classes, data.train_count, data.labels.tolist()) == (["cat", "dog"], 6, [0, 0, 0, 1, 1, 1, 0, 0, 1, 1])
    assert np.array_equal(data.pixels, np.concatenate(expected))


def test_test_is_preferred_to_val_unless_it_has_no_labels(tmp_path):
    write_classes(tmp_path / "train")
    val, test = (write_classes(tmp_path / name, seed=seed) for seed, name in ((1, "val"), (2, "test")))
    assert np.array_equal(load(tmp_path).pixels[6:], [*test, *val])
    assert (load(tmp_path).test_count, load(tmp_path).validation_count) == (6, 6)
    shutil.rmtree(tmp_path / "test")
    write_classes(tmp_path / "test", names=["unknown"])
    assert np.array_equal(load(tmp_path).pixels[6:], val)
    assert load(tmp_path).validation_count == 0
    assert "left out: 3, such as test/unknown/0.png" in load(tmp_path).notes[0]


@pytest.mark.parametrize(
    "names",
    [("training", "evaluation", "validation"), ("train", "holdout", "dev"), ("train", "test", "val", "holdout")],
)
def test_other_names_stand_in_for_a_test_folder(tmp_path, names):
    parts = [write_classes(tmp_path / name, seed=seed) for seed, name in enumerate(names)]
    assert np.array_equal(load(tmp_path).pixels, np.concatenate(parts[:3]))
    assert load(tmp_path).validation_count == 6


def test_a_folder_of_training_and_validation_images_is_no_validation_set(tmp_path):
    for name in ("train", "train_val", "test"):
        write_classes(tmp_path / name)
    assert load(tmp_path).validation_count == 0


def test_splits_may_spell_a_class_in_another_case(tmp_path):
    write_classes(tmp_path / "train", names=["Cat", "Dog"])
    write_classes(tmp_path / "test", names=["cat", "dog"], count=1, seed=1)
    assert (load(tmp_path).classes, load(tmp_path).labels[6:].tolist()) == (["Cat", "Dog"], [0, 1])


def test_a_class_may_be_called_valid_or_on_request_test(tmp_path):
    write_classes(tmp_path, names=["invalid", "valid"])
    assert load(tmp_path).classes == ["invalid", "valid"]
    write_classes(tmp_path, names=["test"])
    assert load(tmp_path, class_depth=1).classes == ["invalid", "test", "valid"]


def test_masks_beside_images_are_left_out_but_may_be_a_class(tmp_path):
    expected = write_classes(tmp_path / "scans", names=["ill/images", "well/images"])
    write_classes(tmp_path / "scans", names=["ill/masks", "well/masks"], seed=1)
    assert np.array_equal(load(tmp_path / "scans").pixels, expected)
    assert "left out: 6, such as ill/masks/0.png" in load(tmp_path / "scans").notes[0]
    write_classes(tmp_path / "faces", names=["mask", "no_mask"])
    assert load(tmp_path / "faces").classes == ["mask", "no_mask"]


@pytest.mark.parametrize("names", [["train_list.mat", "test_list.mat"], ["split_zhou.json"]])
def test_a_split_in_a_format_that_is_not_read_is_not_passed_over(tmp_path, names):
    write_classes(tmp_path)
    for name in ("test.json", "train.npy", "test.npy"):
        (tmp_path / name).touch()
    assert load(tmp_path).train_count == 6
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(SettingError, match=rf"seems to give its split in .*{names[0]}.*data\.labels="):
        load(tmp_path)
    assert load(tmp_path, labels="folders").train_count == 6


def test_copies_that_could_flatter_a_score_are_counted(tmp_path):
    write_classes(tmp_path / "train")
    assert "copies" not in " ".join(load(tmp_path).notes)
    shutil.copy(tmp_path / "train/cat/0.png", tmp_path / "train/cat/0 (1).png")
    assert load(tmp_path).notes[-1].endswith("may be both trained and tested on: 1.")
    write_classes(tmp_path / "test", seed=1)
    for name in ("cat/1.png", "dog/2.png"):
        shutil.copy(tmp_path / "train" / name, tmp_path / "test" / name)
    assert load(tmp_path).notes[-1].endswith("copies of training images, which flatters the scores: 2.")


def test_a_class_may_be_called_train(tmp_path):
    write_classes(tmp_path, names=["bus", "test tube", "train"])
    assert load(tmp_path).classes == ["bus", "test tube", "train"]


def test_strays_change_nothing(tmp_path):
    write_classes(tmp_path)
    clean = load(tmp_path)
    for name in (".DS_Store", "cat/._0.png", "cat/Thumbs.db", "cat/desktop.ini", "__MACOSX/cat/0.png", "notes/a.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"not an image")
    for name in ("cover.png", "cat/.ipynb_checkpoints/0-checkpoint.png", ".ipynb_checkpoints/0.png"):
        save(tmp_path / name, noise(16, 16, 3))
    (tmp_path / "dog/1.png").rename(tmp_path / "dog/1.PNG")
    (tmp_path / "dog/loop").symlink_to(tmp_path)
    assert (load(tmp_path).digest, load(tmp_path).classes) == (clean.digest, clean.classes)


def test_names_are_in_natural_order_however_accents_are_composed(tmp_path):
    names = ["1", "2", "10", "café noir", "Zèbre"]
    for split, form in (("train", "NFD"), ("test", "NFC")):
        write_classes(tmp_path / split, names=[unicodedata.normalize(form, name) for name in names], count=1)
    assert load(tmp_path).classes == names


def turned(image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return Image.fromarray(np.rot90(image)), {"exif": exif}


SAME_PICTURE = {
    "rgba.png": lambda image: (Image.fromarray(image).convert("RGBA"), {}),
    "palette.png": lambda image: (Image.fromarray(image).quantize(), {}),
    "palette.gif": lambda image: (Image.fromarray(image).quantize(), {}),
    "cmyk.tif": lambda image: (Image.fromarray(image).convert("CMYK"), {}),
    "plain.BMP": lambda image: (image, {}),
    "turned.png": turned,
    "turned.tiff": turned,
}
SAME_GREY_PICTURE = {
    "deep.png": lambda image: (image.astype(np.uint16) * 257, {}),
    "deep.tif": lambda image: (image.astype(np.uint16) * 257, {}),
    "deep.pgm": lambda image: (image.astype(np.uint16) * 257, {}),
    "float.tif": lambda image: (image.astype(np.float32) / 255, {}),
    "alpha.png": lambda image: (Image.fromarray(image).convert("LA"), {}),
    "as_rgb.png": lambda image: (Image.fromarray(image).convert("RGB"), {}),
}


@pytest.mark.parametrize("name", [*SAME_PICTURE, *SAME_GREY_PICTURE])
def test_a_picture_decodes_the_same_however_it_was_saved(tmp_path, name):
    picture = noise(16, 24) if name in SAME_GREY_PICTURE else noise(16, 24, 3) // 64 * 85
    variant, options = (SAME_PICTURE | SAME_GREY_PICTURE)[name](picture)
    save(tmp_path / "a/clean.png", picture)
    save(tmp_path / "b" / name, variant, **options)
    assert np.array_equal(load(tmp_path).pixels, [np.atleast_3d(picture)] * 2)


def test_photos_of_mixed_sizes_are_turned_and_cropped_to_their_centre(tmp_path):
    photo = np.zeros((600, 900, 3), dtype=np.uint8)
    photo[:300, 140:760, 0] = photo[300:, 140:760, 2] = 255
    sideways, options = turned(photo)
    save(tmp_path / "a/1.JPG", sideways, **options)
    save(tmp_path / "a/2.jpeg", Image.fromarray(photo).convert("CMYK"))
    save(tmp_path / "b/grey.png", np.full((70, 50), 9, dtype=np.uint8))
    save(tmp_path / "b/hidden.png", np.zeros((5, 5, 4), dtype=np.uint8))
    pixels = load(tmp_path).pixels.astype(int)
    assert pixels.shape == (4, 64, 64, 3)
    assert np.abs(pixels[:2, :28, 2:-2] - [255, 0, 0]).max() < 9
    assert np.abs(pixels[:2, 36:, 2:-2] - [0, 0, 255]).max() < 9
    assert (pixels[2] == 9).all()
    assert (pixels[3] == 255).all()
    assert load(tmp_path, image_size=20).pixels.shape == (4, 20, 20, 3)


@pytest.mark.parametrize("damage", [lambda whole: b"", lambda whole: whole[:400], lambda whole: b"<html>"])
def test_corrupt_images_are_named(tmp_path, damage):
    write_classes(tmp_path)
    for name in ("cat/1.png", "dog/2.png"):
        (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(SettingError, match=r"2 of the images .*cat/1\.png.*dog/2\.png"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train/a", "train/b", "train/c", "test/a", "test/b"], "'c' has no test images"),
        (["train/a", "train/b", "test/a", "test/b", "test/c"], "'c' has no training images"),
        (["train_images", "test_images"], "no train/ with class folders"),
        (["train", "test"], "no train/ with class folders"),
        (["learn/a", "learn/b", "test/a", "test/b"], "no train/ with class folders"),
        (["train/a", "train/b", "later/a", "later/b"], "splits or classes"),
        (["train/a", "train/b", "test/c", "test/d"], "a, b for training, and c, d for testing"),
        (["a", "b", "test"], "test/ lies among the classes, but is named like a split"),
        (["a", "b", "flowers/a", "flowers/b"], "flowers/ lies among the classes, but has folders of the classes a, b"),
        (["a/abbey", "a/attic", "b/bakery"], "class_depth=2 for abbey, attic, bakery"),
        (["train_1/a", "train_2/a"], "could be the train split"),
        (["part1/a", "part1/b", "part2/c"], "class_depth=2 for a, b, c"),
        (["only"], "one class"),
        (["."], "no class folders"),
    ],
)
def test_layouts_that_cannot_be_read(tmp_path, folders, message):
    write_classes(tmp_path, names=folders, count=1)
    with pytest.raises(SettingError, match=message):
        load(tmp_path)


def test_too_much_data_is_refused_before_decoding(tmp_path, monkeypatch):
    write_classes(tmp_path)
    monkeypatch.setattr(images, "memory_limit", lambda: 4000)
    monkeypatch.setattr(decode, "decode_to", None)
    with pytest.raises(SettingError, match=r"The limit is .* GB.*data\.image_size"):
        load(tmp_path)


@pytest.mark.parametrize("backbone", ["convnet", "resnet18"])
def test_tiny_unbalanced_classes_of_tiny_images_train(tiny, tmp_path, backbone):
    for name, count in (("a", 2), ("b", 20), ("c", 3)):  # 17 training images in task 1: its last batch is one image
        write_classes(tmp_path, names=[name], count=count, side=4, seed=count)
    loop = train(*tiny, "benchmark=custom", f"data.path={tmp_path}", "tasks=2", "method=er", f"backbone={backbone}")
    assert [len(task.train) for task in loop.learner.scenario.tasks] == [17, 2]
    assert len(loop.progress.scores["test"]) == 2


@pytest.fixture
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("CL_SWEEPS_CACHE", str(folder))
    return folder


def test_a_source_is_decoded_once(tmp_path, monkeypatch):
    expected = write_classes(tmp_path)
    load(tmp_path)
    cache.open_entry.cache_clear()
    monkeypatch.setattr(sources, "read", None)
    assert np.array_equal(load(tmp_path).pixels, expected)


def test_the_cache_follows_edits_and_does_not_grow(tmp_path, own_cache):
    versions = []
    for seed in range(3):
        expected = write_classes(tmp_path / "old", seed=seed)
        versions.append((load(tmp_path / "old"), expected))
    assert all(np.array_equal(data.pixels, expected) for data, expected in versions)
    load((tmp_path / "old").rename(tmp_path / "new"))
    assert len(list(own_cache.rglob("pixels.npy"))) == 1


@pytest.mark.parametrize("name", ["pixels.npy", "labels.npy", "about.json"])
@pytest.mark.parametrize(
    "damage", [lambda whole: whole[:-9], lambda whole: whole[:-8] + bytes([whole[-8] ^ 1]) + whole[-7:]]
)
def test_a_damaged_entry_is_decoded_again(tmp_path, own_cache, name, damage):
    expected = write_classes(tmp_path)
    labels = load(tmp_path).labels.tolist()
    cache.open_entry.cache_clear()
    (file,) = own_cache.rglob(name)
    file.write_bytes(damage(file.read_bytes()))
    data = load(tmp_path)
    assert np.array_equal(data.pixels, expected)
    assert data.labels.tolist() == labels


def test_recordings_of_objects_need_the_level_of_their_classes(tmp_path):
    for recording in range(3):
        write_classes(tmp_path / f"wrapper/s{recording}", names=["o1", "o2"], count=1, seed=recording)
    with pytest.raises(SettingError, match=r"data\.class_depth=1 for s0, s1, s2, or data\.class_depth=2 for o1, o2"):
        load(tmp_path)
    assert load(tmp_path, class_depth=1).classes == ["s0", "s1", "s2"]
    assert load(tmp_path, class_depth=2).labels.tolist() == [0, 0, 0, 1, 1, 1]
    with pytest.raises(SettingError, match=r"class_depth=3.*no class folders at that level"):
        load(tmp_path, class_depth=3)


@pytest.mark.parametrize(("training", "testing"), [(2, 2), (2, 1), (1, 2)])
def test_splits_may_hold_different_recordings(tmp_path, training, testing):
    for split, count in (("train", training), ("test", testing)):
        for recording in range(count):
            write_classes(tmp_path / split / f"s{len(split)}{recording}", count=1)
    data = load(tmp_path, class_depth=2)
    assert (data.classes, data.train_count, data.test_count) == (["cat", "dog"], 2 * training, 2 * testing)


def test_images_may_lie_deeper_in_their_class(tmp_path):
    write_classes(tmp_path, names=["cat/images", "dog/images", "dog/walk"])
    assert load(tmp_path).classes == ["cat", "dog"]


def test_splits_may_lie_inside_the_classes(tmp_path):
    training = write_classes(tmp_path, names=["cat/train", "dog/train"])
    test = write_classes(tmp_path, names=["cat/test", "dog/test"], count=1, seed=1)
    data = load(tmp_path)
    assert (data.classes, data.train_count) == (["cat", "dog"], 6)
    assert np.array_equal(data.pixels, [*training, *test])


def test_a_folder_of_unlabelled_images_is_no_class(tmp_path):
    write_classes(tmp_path, names=["cat", "dog", "Unlabeled"])
    assert load(tmp_path).classes == ["cat", "dog"]


@pytest.mark.parametrize("store", ["multirun", "my results/monday", "."])
def test_what_a_sweep_writes_into_the_data_changes_nothing(tmp_path, monkeypatch, store):
    write_classes(tmp_path)
    clean = load(tmp_path)
    for name in ("runs/er-custom-1/run.json", "runs/er-custom-1/metrics.csv", "report/table.csv", "sweep_log.txt"):
        (tmp_path / store / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / store / name).write_text("{}")
    save(tmp_path / store / "report/figures/accuracy.png", noise(16, 16, 3))
    save(tmp_path / "wandb/offline-run-20250101_120000-abc123/files/media/plot.png", noise(16, 16, 3))
    save(tmp_path / "env/lib/matplotlib/icon.png", noise(16, 16, 3))
    (tmp_path / "env/pyvenv.cfg").touch()
    monkeypatch.setattr(sources, "read", None)
    assert load(tmp_path) is clean
    assert [str(file) for file in Tree.of(tmp_path).images] == [
        f"{c}/{i}.png" for c in ("cat", "dog") for i in range(3)
    ]


@pytest.mark.parametrize(("network_size", "side"), [(None, 64), (96, 96), (224, 150)])
def test_photographs_are_stored_at_the_size_that_the_network_reads(tmp_path, network_size, side):
    for name in ("a/1.jpg", "b/1.jpg"):
        save(tmp_path / name, noise(150, 200, 3))
    assert load(tmp_path, network_size=network_size).pixels.shape == (2, side, side, 3)
    assert load(tmp_path, network_size=network_size, image_size=20).pixels.shape == (2, 20, 20, 3)


def test_photographs_too_large_at_the_networks_size_are_refused(tmp_path, monkeypatch):
    write_classes(tmp_path, side=200, count=1)
    monkeypatch.setattr(images, "memory_limit", lambda: 100_000)
    with pytest.raises(SettingError, match=r"data\.image_size"):
        load(tmp_path, network_size=224)


def test_test_images_decide_neither_size_nor_colour(tmp_path):
    grey = noise(20, 24)
    for name in ("a", "b"):
        save(tmp_path / "train" / name / "0.png", grey)
    write_classes(tmp_path / "test", names=["a", "b"], side=40)
    data = load(tmp_path)
    assert data.pixels.shape == (8, 20, 24, 1)
    assert np.array_equal(data.pixels[0, ..., 0], grey)
