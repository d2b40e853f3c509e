"""Images of more than 8 bits, and what is measured on the training images alone."""

import struct
import zlib

import numpy as np
import pytest
from helpers import train
from sample_data import load, noise, save, stream

from cl_sweeps.data.levels import prepare
from cl_sweeps.data.splits import split_images
from cl_sweeps.errors import SettingError
from cl_sweeps.predict.pictures import to_pixels

LABELS = np.arange(40) // 20
X = noise(40, 16, 16, 1)
X[:, -2:, :2], X[:, -2:, -2:] = 0, 255
WIDE = X.astype(np.uint16)


def arrays(path, x):
    np.savez(path.with_suffix(".npz"), x=x, y=LABELS)
    return path.with_suffix(".npz")


def files(path, x):
    for i, image in enumerate(x):
        save(
            path / str(LABELS[i]) / f"{i}.tif",
            image[..., 0].astype(np.float32) if x.dtype.kind == "f" else image[..., 0],
        )
    return path


def with_hot_pixels(x):
    x = x.copy()
    x[:, 3, 3] = x[:, 9, 12] = 60_000
    x[0, :4, :4] = 50_000
    return x


DEEP = {
    "8 bits in 16": WIDE,
    "10 bits": WIDE * 4,
    "12 bits": WIDE * 16,
    "an offset": WIDE * 2 + 30_000,
    "signed": X.astype(np.int32) * 9 - 1024,
    "dim floats": X / 5000,
    "large floats": X * 1e4,
}


@pytest.mark.parametrize("write", [arrays, files])
@pytest.mark.parametrize("name", DEEP)
def test_part_of_a_deep_range_gives_the_8_bit_images(tmp_path, write, name):
    assert np.array_equal(prepare(load(write(tmp_path / "data", DEEP[name])), {}).pixels, X)


@pytest.mark.parametrize("write", [arrays, files])
@pytest.mark.parametrize("name", ["8 bits in 16", "12 bits"])
def test_hot_pixels_do_not_darken_the_rest(tmp_path, write, name):
    hot = with_hot_pixels(DEEP[name])
    assert np.array_equal(prepare(load(write(tmp_path / "data", hot)), {}).pixels, np.where(hot > 5000, 255, X))


def test_a_border_of_no_data_does_not_flatten_the_rest(tmp_path):
    scans = DEEP["signed"].astype(np.int16)
    scans[:, :3] = -32_768
    assert np.array_equal(prepare(load(arrays(tmp_path / "data", scans)), {}).pixels[:, 3:], X[:, 3:])


@pytest.mark.parametrize("factor", [1, 16])
def test_all_splits_share_the_training_scale(tmp_path, factor):
    x_train = WIDE[:30] * factor
    x_train[0, 0, 0] = 256
    np.savez(
        tmp_path / "a.npz", x_train=x_train, y_train=LABELS[:30], x_test=WIDE[10:] // 16 * factor, y_test=LABELS[10:]
    )
    pixels = prepare(load(tmp_path / "a.npz"), {}).pixels
    assert np.array_equal(pixels[1:], [*X[1:30], *X[10:] // 16])


def test_8_bit_files_among_deep_ones_stay_as_they_are(tmp_path):
    files(tmp_path, DEEP["12 bits"])
    save(tmp_path / "0/5.tif", X[5, ..., 0])
    assert np.array_equal(prepare(load(tmp_path), {}).pixels, X)


def write_colour_png(path, image):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    lines = zlib.compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in image))
    header = struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b""))


def write_colour_tiff(path, image, deflate=False):
    content = image.astype("<u2").tobytes()
    content = zlib.compress(content) if deflate else content
    tags = {256: 16, 257: 16, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 8, 277: 3, 278: 16, 279: len(content)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(content)) + content + directory)


@pytest.mark.parametrize("factor", [1, 16, 257])
@pytest.mark.parametrize("write", [write_colour_png, write_colour_tiff, lambda *given: write_colour_tiff(*given, True)])
def test_colour_files_of_16_bits(tmp_path, write, factor):
    colours = noise(2, 16, 16, 3)
    for name, image in zip("ab", colours, strict=True):
        (tmp_path / name).mkdir()
        write(tmp_path / name / "0.png", image.astype(np.uint16) * factor)
    assert np.array_equal(prepare(load(tmp_path), {}).pixels, colours)


@pytest.mark.parametrize("image_size", [None, 24])
@pytest.mark.parametrize("write", [arrays, files])
@pytest.mark.parametrize("x", [X, WIDE // 2, WIDE * 16, WIDE * 256 + 7, X / 5000], ids=range(5))
@pytest.mark.parametrize("change", ["black", "noise"])
def test_held_out_images_change_nothing_that_trains(tmp_path, write, x, change, image_size):
    first = load(write(tmp_path / "first", x), image_size=image_size)
    training, held_out = split_images(first, stream(validation=0.2))
    changed, held = x.copy(), np.concatenate(list(held_out.values()))
    changed[held] = 0 if change == "black" else noise(len(held), 16, 16, 1, seed=1) * np.uint16(257)
    second = load(write(tmp_path / "second", changed), image_size=image_size)
    one, other = prepare(first, held_out), prepare(second, held_out)
    assert one.key != other.key
    assert np.array_equal(one.pixels[training], other.pixels[training])
    assert (one.levels, one.mean, one.std) == (other.levels, other.mean, other.std)
    assert one.mean == pytest.approx([one.pixels[training].mean() / 255], abs=1e-4)
    assert one.std == pytest.approx([one.pixels[training].std() / 255], abs=1e-4)
    assert prepare(first, held_out) is one


def test_held_out_images_change_no_weight(tiny, tmp_path):
    def weights(name, x):
        path = arrays(tmp_path / name, x)
        loop = train(*tiny, "benchmark=custom", "backbone=convnet", f"data.path={path}", "tasks=1", "method=er")
        return loop.learner.scenario.held_out["test"], [p.tolist() for p in loop.learner.network.parameters()]

    held, first = weights("first", WIDE * 16)
    changed = WIDE * 16
    changed[held] *= 9
    assert weights("second", changed)[1] == first


@pytest.mark.parametrize("image_size", [None, 24])
@pytest.mark.parametrize("name", DEEP)
def test_prediction_sees_deep_images_as_training_did(tmp_path, name, image_size):
    prepared = prepare(load(files(tmp_path, DEEP[name]), image_size=image_size), {})
    for images in (DEEP[name][:2], [tmp_path / "0/0.tif", tmp_path / "0/1.tif"]):
        assert np.array_equal(to_pixels(images, prepared.pixels.shape[1:], prepared.levels), prepared.pixels[:2])
    assert np.array_equal(to_pixels(X, (16, 16, 1), prepared.levels), X)


def test_prediction_without_levels_takes_the_whole_range_of_a_file(tmp_path):
    files(tmp_path, WIDE * 16)
    assert np.array_equal(to_pixels(tmp_path / "0/0.tif", (16, 16, 1), None)[0], (WIDE[0] * 16 / 257).round())
    with pytest.raises(SettingError, match="must be uint8"):
        to_pixels(WIDE, (16, 16, 1), None)


@pytest.mark.parametrize(("images", "levels"), [(X / 255, [0, 4095]), (WIDE, [0, 1])])
def test_prediction_refuses_images_on_another_scale(images, levels):
    with pytest.raises(SettingError, match="Give all images one scale"):
        to_pixels(images, (16, 16, 1), levels)
