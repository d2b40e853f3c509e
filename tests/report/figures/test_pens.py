"""A method looks the same wherever it is drawn, and unlike every other."""

from itertools import combinations

import numpy as np
import pytest
from drawing import grey, legend
from matplotlib.colors import rgb_to_hsv, to_rgb
from records import save, sections_of, seeds_of

from cl_sweeps.config.composer import CONF
from cl_sweeps.errors import SettingError
from cl_sweeps.report.choices import read_choices
from cl_sweeps.report.figures.pens import OWN_COLOURS, SHIPPED, method_pens, shades

# Linear RGB as it is seen with each kind of cone missing (Machado, Oliveira and Fernandes, 2009).
SIGHTS = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]]  # with white at 1, 1, 1
COLOURS = sorted({*OWN_COLOURS, *(pen.colour for pen in SHIPPED.values())})


def cielab(colour, sight):
    rgb = np.array(to_rgb(colour))
    linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    x, y, z = np.cbrt(TO_XYZ @ np.clip(SIGHTS[sight] @ linear, 0, 1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def look(line):
    return line.get_color(), line.get_marker(), line.get_fillstyle(), line.get_markerfacecolor()


@pytest.mark.parametrize("sight", SIGHTS)
def test_colour_blind_readers_can_tell_the_colours_apart(sight):
    gaps = {
        pair: np.linalg.norm(np.subtract(*(cielab(one, sight) for one in pair))) for pair in combinations(COLOURS, 2)
    }
    assert {pair: gap for pair, gap in gaps.items() if gap < 10} == {}


def test_every_method_has_a_marker_of_its_own():
    assert SHIPPED.keys() == {path.stem for path in (CONF / "method").glob("*.yaml")}
    others = [f"{method}+{addon}" for method in ("er", "replay", "derpp") for addon in ("icf", "ider", "mir")]
    pens = method_pens([*SHIPPED, *others, *(f"mine{number}" for number in range(10))], {})
    assert len({pen.marker for pen in pens.values()}) == len(pens)
    assert {method: pens[method] for method in SHIPPED} == SHIPPED
    assert pens["er+icf"].marker[0] == pens["er"].marker[0] and pens["er+icf"].colour == pens["icf"].colour
    assert pens["mine0"].colour not in {pen.colour for pen in SHIPPED.values()}


def test_a_method_keeps_its_look_across_figures_and_stores(tmp_path, drawn):
    for method in ("ider", "mine"):
        for buffer in (200, 500):
            save(tmp_path / "buffers", seeds_of(method, [1, 2], buffer=buffer))
    for method in ("finetune", "er", "bfp", "ider", "another", "mine"):
        save(tmp_path / "methods", seeds_of(method, [1, 2], benchmark="cifar10"))
    canvases = [canvas for canvas, _ in drawn(*sections_of(tmp_path / "methods")).values() if canvas.figure.legends]
    canvases.append(drawn(*sections_of(tmp_path / "buffers"))["accuracy_against_buffer"][0])
    assert len(canvases) > 6
    assert len({look(legend(canvas)["ER+ID"]) for canvas in canvases}) == 1
    assert len({legend(canvas)["mine"].get_color() for canvas in canvases}) == 1
    for canvas in canvases:
        assert {look(line) for line in legend(canvas).values()} <= {look(line) for line in canvas.axes.lines}


@pytest.mark.parametrize("key", ["lambda", "buffer", "lr"])
def test_larger_values_are_darker_shades_of_the_methods_colour(tmp_path, drawn, key):
    for value in (1000, 5, 20, 100):
        save(tmp_path, seeds_of("derpp", [1, 2], **{key: value}))
    lines = legend(drawn(*sections_of(tmp_path))["accuracy_over_tasks"][0])
    assert list(lines) == [f"DER++ ({key.replace('lambda', 'λ')}={value})" for value in (5, 20, 100, 1000)]
    colours = [line.get_color() for line in lines.values()]
    assert max(np.diff([grey(colour) for colour in colours])) < -0.15
    hues = [rgb_to_hsv(to_rgb(colour))[0] for colour in (SHIPPED["derpp"].colour, *colours)]
    assert np.ptp(hues) < 0.01


def test_shades_follow_the_buffer_where_lambda_follows_it_too(tmp_path, drawn):
    save(tmp_path, seeds_of("ider", [1], **{"lambda": 1.0}) + seeds_of("ider", [1], buffer=500, **{"lambda": 0.1}))
    lines = legend(drawn(*sections_of(tmp_path))["accuracy_over_tasks"][0])
    assert grey(lines["ER+ID (buffer=200)"].get_color()) > grey(lines["ER+ID (buffer=500)"].get_color())


@pytest.mark.parametrize("count", [2, 3, 10])
def test_no_shade_is_lost_on_white_paper(count):
    for colour in COLOURS:
        greys = [grey(shade) for shade in shades(colour, count)]
        assert max(greys) < 0.77 and max(np.diff(greys)) < -0.05


def test_the_user_can_choose_colours(tmp_path, drawn):
    save(tmp_path, seeds_of("er", [1]) + seeds_of("mine", [2]) + seeds_of("er", [3], addon="anchor"))
    (tmp_path / "paper.yaml").write_text('colours: {mine: "#aa0000", anchor: "#000000"}')
    lines = legend(drawn(*sections_of(tmp_path), choices=read_choices(tmp_path))["reliability"][0])
    colours = {label: line.get_color() for label, line in lines.items()}
    assert colours == {"ER": SHIPPED["er"].colour, "ER + anchor": "#000000", "mine": "#aa0000"}
    (tmp_path / "paper.yaml").write_text("colours:\n  mine: #aa0000")  # which YAML reads as a comment
    with pytest.raises(SettingError, match=r'like this: colours: {mine: "#aa0000"}'):
        read_choices(tmp_path)
