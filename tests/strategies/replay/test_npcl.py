import pytest
import torch
from helpers import learner_inside, planned_step
from plain import assert_near
from torch.distributions import Categorical, Normal, kl_divergence
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from cl_sweeps.strategies.replay import npcl
from cl_sweeps.strategies.replay import npcl_head as neural_process
from cl_sweeps.strategies.replay.npcl_head import Attention, Gaussian
from cl_sweeps.training.update import collect_terms

DRIFT = ["strategies.npcl.global_drift=0.1", "strategies.npcl.task_drift=0.1"]


def plain_attention(block, queries, keys, values):
    q, k, v = block.query(queries), block.key(keys), block.value(values)
    heads = zip(*(rows.chunk(4, dim=1) for rows in (q, k, v)), strict=True)
    mixed = q + torch.cat([(a @ b.T / q.shape[1] ** 0.5).softmax(dim=1) @ c for a, b, c in heads], dim=1)
    return mixed + block.out(mixed).relu()


def plain_latents(process, features, labels):
    """With every sample at its mean."""
    encoded = process.encoder(torch.cat([features, F.one_hot(labels, 10)], dim=1))
    for task in (labels // 2).unique():
        encoded = encoded.index_put((labels // 2 == task,), process.within_task[task](encoded[labels // 2 == task]))
    overall = Normal(*process.global_head(process.across_tasks(encoded).mean(dim=0)))
    return overall, {
        task: Normal(*process.task_heads[task](torch.cat([encoded[labels // 2 == task].mean(dim=0), overall.mean])))
        for task in (labels // 2).unique().tolist()
    }


def plain_logits(process, features, context, labels, latents):
    found, values = process.query(features), process.value(torch.cat([context, F.one_hot(labels, 10)], dim=1))
    for block in process.cross:
        found = plain_attention(block, found, process.key(context), values)
    return process.decoder(torch.cat([features, found, latents], dim=1))


@pytest.fixture
def inside(tiny, monkeypatch):
    learner = learner_inside(3, *tiny, "precision=fp32", "method=npcl", "strategies.npcl.dropout=0", *DRIFT)
    monkeypatch.setattr(Gaussian, "sample", lambda self, count: self.mean.expand(count, -1))
    return learner


def test_each_term_matches_its_equation(inside, monkeypatch):
    choose_context = npcl.choose_context
    monkeypatch.setattr(npcl, "choose_context", lambda labels, size: choose_context(labels, 0).sort().values)
    strategy, step, expected = inside.strategy["npcl"], planned_step(inside), {}
    for name, prefix in (("stream", ""), ("replay", "replay_")):
        h, y = step.forward(name).features, step.forward(name).labels
        rows = npcl.choose_context(y, 4)
        context = h[rows], y[rows]
        if name == "stream":
            h, y = torch.cat([h, h[rows]]), torch.cat([y, y[rows]])
        (q, q_tasks), (r, r_tasks) = plain_latents(strategy.process, h, y), plain_latents(strategy.process, *context)
        latents = torch.stack([q_tasks[label // 2].mean for label in y.tolist()])
        expected[f"{prefix}ce"] = F.cross_entropy(plain_logits(strategy.process, h, *context, latents), y)
        expected[f"{prefix}global_kl"] = kl_divergence(q, r).sum()
        expected[f"{prefix}task_kl"] = sum(kl_divergence(q_tasks[j], r_tasks[j]).sum() for j in q_tasks)
    kept = strategy.remembered
    assert (kept[:2] != 1).all() and (kept[2:] == 1).all()
    expected["replay_global_drift"] = sum(kl_divergence(q, Normal(*kept[j, 0])).sum() for j in (0, 1))
    expected["replay_task_drift"] = sum(kl_divergence(q_tasks[j], Normal(*kept[j, 1])).sum() for j in (0, 1))
    terms = collect_terms(inside)
    assert terms.keys() == expected.keys()
    for name, term in terms.items():
        assert_near(term.loss(step), expected[name], 1e-3)


def test_prediction_trusts_the_least_uncertain_task(inside):
    strategy, items = inside.strategy["npcl"], inside.memory.items
    inside.call("prepare_readouts")
    context = inside.features(items), inside.labels[items]
    with inside.reading_any_image():
        step = next(inside.eval().steps_over(inside.scenario.held_out["test"]))
    features = step.forward().features
    by_task = [
        plain_logits(strategy.process, features, *context, q.mean.expand(len(features), -1))
        for q in plain_latents(strategy.process, *context)[1].values()
    ]
    expected = [min(row, key=lambda logits: Categorical(logits=logits).entropy()) for row in torch.stack(by_task, 1)]
    assert_near(strategy.scores(step), torch.stack(expected))


def test_attention_in_pieces_is_attention(monkeypatch):
    monkeypatch.setattr(neural_process, "QUERIES", 3)
    block, rows = Attention(8), torch.randn(7, 8)
    torch.testing.assert_close(block(rows), plain_attention(block, rows, rows, rows))


def test_a_large_set_attends_to_evenly_spaced_rows_of_itself(monkeypatch):
    monkeypatch.setattr(neural_process, "MOST_KEYS", 4)
    block, rows = Attention(8), torch.randn(10, 8)
    torch.testing.assert_close(block(rows), plain_attention(block, rows, rows[[0, 2, 5, 7]], rows[[0, 2, 5, 7]]))
    torch.testing.assert_close(block(rows[:2], rows, rows), plain_attention(block, rows[:2], rows, rows))


def test_the_arithmetic_of_the_latents_grows_no_faster_than_the_memory():
    process = neural_process.NeuralProcess(4, [slice(0, 2)], 4)

    def operations(images):
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            process.latents(torch.randn(images, 4), torch.arange(images) % 2, passes=1)
        return counter.get_total_flops()

    assert operations(4096) <= 4 * operations(1024)


def test_samples_have_the_given_mean_and_spread():
    torch.manual_seed(0)
    samples = Gaussian(torch.tensor([1.0, -2.0]), torch.tensor([0.5, 2.0])).sample(10_000)
    assert torch.cat(torch.std_mean(samples, dim=0)).tolist() == pytest.approx([0.5, 2, 1, -2], abs=0.06)


@pytest.mark.parametrize("size", [2, 5, 20])
def test_the_context_has_the_first_row_of_each_class(size):
    rows = npcl.choose_context(torch.tensor([3, 3, 1, 3, 7, 1, 7, 7]), size).tolist()
    assert set(rows) >= {0, 2, 4} and len(set(rows)) == len(rows) == min(max(size, 3), 8)


def test_the_rate_rises_over_the_first_half_of_a_task(inside):
    rates = [rate for epoch in (0, 1) for rate in inside.make_plan(epoch).columns["lr"]]
    assert rates == pytest.approx([1e-5 + (inside.settings.lr - 1e-5) * min(step / 3, 1) for step in range(6)])
