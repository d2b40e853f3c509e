"""What `model.predict` is given becomes the pixels that training would have seen."""

import numpy as np
import pytest
from PIL import ExifTags, Image
from sample_data import load, noise, save

from cl_sweeps.errors import SettingError
from cl_sweeps.predict.pictures import to_pixels

SHAPE = (16, 16, 3)


def test_open_images_give_the_pixels_of_their_files(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture = Image.fromarray(noise(20, 30, 3))
    save(tmp_path / "a/cmyk.tif", picture.convert("CMYK"))
    save(tmp_path / "a/palette.png", picture.quantize())
    save(tmp_path / "b/transparent.png", noise(24, 18, 4))
    save(tmp_path / "b/turned.png", picture, exif=exif)
    expected, paths = load(tmp_path, image_size=16).pixels, sorted(tmp_path.glob("*/*"))
    assert np.array_equal(to_pixels(iter(paths), SHAPE, None), expected)
    for path, pixels in zip(paths, expected, strict=True):
        with Image.open(path) as image:
            assert np.array_equal(to_pixels(image, SHAPE, None), [pixels])


def test_arrays_may_differ_in_size():
    arrays = [noise(16, 16, 3), np.full((40, 30), 7, dtype=np.uint8)]
    assert np.array_equal(to_pixels(arrays, SHAPE, None), [arrays[0], np.full(SHAPE, 7)])


@pytest.mark.parametrize(
    ("images", "message"), [(".", "is a folder"), ([], "is empty"), (["a.png", noise(*SHAPE)], "one kind at a time")]
)
def test_what_is_no_batch_of_pictures_is_named(images, message):
    with pytest.raises(SettingError, match=message):
        to_pixels(images, SHAPE, None)
