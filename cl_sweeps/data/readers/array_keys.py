"""Which of a file's arrays are the images, the labels and the split, by their keys."""

import re

from cl_sweeps.data.readers.names import SPLITS, fold, some, split_of

# Keys are matched in either order and any case: x_train, trainX, train_images.
KINDS = {"x": "x|images?|imgs|data", "y": "y|labels?|targets?"}
KEY_SPLITS = {"train": SPLITS["train"] + "|tr", "test": SPLITS["test"] + "|te", "val": SPLITS["val"], "": ""}
SPLIT_KEY = re.compile(r"(.*_)?(splits?|partition)|sets?|subset")
CLASS_NAMES = ("classes", "class_names", "label_names")
DOMAINS = "d|domains?|domain_(ids?|labels?)"
DOMAIN_NAMES = ("domain_names", "domains")
KEYS = "Save it with x_train, y_train, x_test and y_test, or with x and y alone"


def keys_of(keys: list[str], kind: str, split: str) -> list[str]:
    words = KEY_SPLITS[split]
    return [key for key in keys if re.fullmatch(f"({kind})[_ -]?({words})|({words})[_ -]?({kind})", key, re.I)]


def choose_keys(keys: list[str]) -> list[tuple[str, str]]:
    """The keys of the training images and labels, then of the test and validation ones if there are any."""

    def pair(split: str) -> tuple[str, str] | None:
        x, y = (keys_of(keys, kind, split) for kind in KINDS.values())
        if (x or y) and (len(x), len(y)) != (1, 1):
            raise ValueError(f"it has {', '.join(x + y)} in place of one array of images and one of labels. {KEYS}")
        return (x[0], y[0]) if x else None

    if (train := pair("train") or pair("")) is None:
        raise ValueError(f"it has no training images among its arrays ({some(keys, 8)}). {KEYS}")
    return [train, *filter(None, map(pair, ("test", "val")))]


def split_key(keys: list[str], training: str) -> str | None:
    """The key that tells which images are held out, such as split or test_idx."""
    own = split_of(training)
    return next((key for key in keys if SPLIT_KEY.fullmatch(fold(key)) or split_of(key) not in (None, own)), None)


def domain_key(keys: list[str], images: str) -> str:
    """The key of the domains of the images that have the given key."""
    split = next(split for split in KEY_SPLITS if keys_of([images], KINDS["x"], split))
    if len(found := keys_of(keys, DOMAINS, split)) != 1:
        wanted = f"domain_{split}".removesuffix("_")
        raise ValueError(
            f"scenario=domains needs one array, such as {wanted}, with a number or a name for each image of {images}. "
            f"It has {some(found or keys, 8)}"
        )
    return found[0]
