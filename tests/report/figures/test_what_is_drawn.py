"""Which conditions a figure shows, against what, and what it says of the rest."""

import pytest
from drawing import legend, texts
from records import make_result, save, save_tuned, sections_of, seeds_of

STRONG = ("der", "derpp", "xder", "ider", "bfp", "bfp_id", "clser", "clser_id", "icarl", "scr", "best")


def weighted(weight, accuracies, method="icf", **changes):
    return seeds_of(method, accuracies, **{"lambda": weight}, **changes)


def points(canvas):
    return [line.get_xydata().tolist() for line in canvas.axes.lines]


def test_weak_baselines_are_kept_and_the_figure_says_what_it_left_out(tmp_path, drawn):
    save(tmp_path, seeds_of("joint", [0, 1], stream={"validation": 0.0, "joint": True}))
    for place, method in enumerate(("finetune", "er", "gem", *STRONG)):
        save(tmp_path, seeds_of(method, [place, place + 1]))
    (section,) = sections_of(tmp_path)
    figures = drawn(section)
    canvas, caption = figures["accuracy_over_tasks"]
    assert {"Fine-tuning", "Joint", "ER", "Best recipe"} <= legend(canvas).keys() and "GEM" not in legend(canvas)
    assert "10 of 15 conditions are shown." in texts(canvas) and "Showing 10 of 15" in caption
    matrices = figures["accuracy_matrices"][0]
    assert {"Fine-tuning", "ER"} <= {axes.get_title() for axes in matrices.panels}
    assert "9 of 15 conditions are shown." in texts(matrices)
    assert "GEM" in legend(drawn(section, baseline="gem")["accuracy_over_tasks"][0])


def test_a_condition_is_drawn_only_with_its_reference(tmp_path, drawn):
    for buffer in range(100, 900, 100):
        save(tmp_path, seeds_of("er", [buffer / 100], buffer=buffer))
        save(tmp_path, seeds_of("ider", [90 - buffer / 100], buffer=buffer))
    labels = legend(drawn(*sections_of(tmp_path))["accuracy_over_tasks"][0]).keys()
    assert len(labels) == 10 and "ER+ID (buffer=100)" in labels
    assert {label.replace("ER+ID", "ER") for label in labels} <= labels


def test_a_sweep_of_buffers_keeps_its_baselines_and_draws_those_without_one_as_levels(tmp_path, drawn):
    save(tmp_path, seeds_of("finetune", [1, 3], buffer=None))
    for place, method in enumerate(("er", *STRONG), 10):
        save(tmp_path, seeds_of(method, [place]) + seeds_of(method, [place + 5], buffer=500))
    canvas, _ = drawn(*sections_of(tmp_path))["accuracy_against_buffer"]
    assert list(legend(canvas))[:2] == ["Fine-tuning", "ER"] and "10 of 13 lines are shown." in texts(canvas)
    assert points(canvas)[0] == [[200, 10], [500, 15]] and set(canvas.axes.lines[-1].get_ydata()) == {2}
    assert canvas.axes.get_ylim()[0] < 2


def test_lambda_is_drawn_with_its_base_method_and_from_zero(tmp_path, drawn):
    save(tmp_path, seeds_of("replay", [40]) + weighted(0.0, [10]) + weighted(0.1, [20]) + weighted(10.0, [30]))
    canvas, _ = drawn(*sections_of(tmp_path))["accuracy_against_lambda"]
    sweep, base = canvas.axes.lines
    assert sweep.get_xydata().tolist() == [[0, 10], [0.1, 20], [10, 30]] and set(base.get_ydata()) == {40}
    assert [label.get_text() for label in canvas.axes.get_xticklabels()] == ["0", "0.1", "10"]
    assert legend(canvas)["Replay"].get_color() == base.get_color() != sweep.get_color()


def test_a_winners_values_are_no_levels_of_a_sweep(tmp_path, drawn):
    for buffer, accuracy in ((200, 60), (500, 70)):
        save(tmp_path, weighted(0.1, [accuracy - 20], "derpp", buffer=buffer))
        search = save_tuned(tmp_path, "derpp", [accuracy], buffer=buffer, **{"lambda": 0.1})
        assert search.winner
    figures = drawn(*sections_of(tmp_path))
    assert not {"accuracy_against_lambda", "accuracy_against_lr"} & figures.keys()
    canvas, _ = figures["accuracy_against_buffer"]
    assert list(legend(canvas)) == ["DER++", "DER++ (tuned)"]
    assert points(canvas) == [[[200, 40], [500, 50]], [[200, 60], [500, 70]]]

    save(tmp_path, weighted(1.0, [45], "derpp"))
    assert points(drawn(*sections_of(tmp_path))["accuracy_against_lambda"][0]) == [[[0.1, 40], [1, 45]]]


def test_a_preset_that_won_lies_on_the_tuned_line_and_on_the_untuned(tmp_path, drawn):
    save_tuned(tmp_path, "er", [90], budget=1)
    save_tuned(tmp_path, "er", [70], buffer=500)
    save(tmp_path, seeds_of("er", [50], buffer=500))
    canvas, _ = drawn(*sections_of(tmp_path))["accuracy_against_buffer"]
    assert list(legend(canvas)) == ["ER", "ER (tuned)"]
    assert points(canvas) == [[[200, 90], [500, 50]], [[200, 90], [500, 70]]]


def test_a_sweep_is_drawn_in_validation_accuracy(tmp_path, drawn):
    save(tmp_path, weighted(1.0, [50], validated=60.0) + weighted(5.0, [55], validated=40.0))
    canvas, caption = drawn(*sections_of(tmp_path))["accuracy_against_lambda"]
    assert "Final validation accuracy" in caption and points(canvas) == [[[1, 60], [5, 40]]]


@pytest.mark.parametrize(("validated", "left_out"), [(False, 1), (True, 11)])
def test_conditions_are_picked_by_validation_accuracy_where_they_have_it(tmp_path, drawn, validated, left_out):
    sizes = range(1, 12)
    save(tmp_path, [make_result(accuracy=n, buffer=n, validated=50.0 - n if validated else None) for n in sizes])
    canvas, caption = drawn(*sections_of(tmp_path))["reliability"]
    assert list(legend(canvas)) == [f"ER (buffer={size})" for size in sizes if size != left_out]
    assert f"picked by their {'validation accuracy' if validated else 'test accuracy, which flatters'}" in caption


def test_a_caption_says_that_seeds_or_readouts_differ(tmp_path, drawn):
    save(tmp_path, seeds_of("er", [1, 2]))
    _, caption = drawn(*sections_of(tmp_path))["accuracy_over_tasks"]
    assert "same seeds" not in caption and "readout" not in caption
    save(tmp_path, seeds_of("icarl", [1, 2, 9], readout="nearest_mean"))
    _, caption = drawn(*sections_of(tmp_path))["accuracy_over_tasks"]
    assert "same seeds" in caption and "iCaRL uses nearest_mean" in caption
