import copy

import torch
from helpers import learner_inside, planned_step, same_state, train
from torch.nn import functional as F

from cl_sweeps.training.update import collect_terms


def test_the_loss_matches_its_equation(tiny):
    learner = learner_inside(2, *tiny, "precision=fp32", "method=lwf", "tasks=[3,2,5]", "lambda=0.7")
    learner.end_task()
    old = copy.deepcopy(learner.network).eval()
    learner.task = learner.scenario.tasks[2]
    learner.begin_task()
    learner.train()
    step, terms = planned_step(learner), collect_terms(learner)
    logits = step.forward().logits
    q, p = (old(step.batch().images)[:, :5] / 2).softmax(dim=1), (logits[:, :5] / 2).softmax(dim=1)
    torch.testing.assert_close(terms["distill"].loss(step), -(q * p.log()).sum(dim=1).mean())
    assert terms["distill"].weight == 0.7


def test_cross_entropy_leaves_out_future_classes(tiny):
    learner = learner_inside(2, *tiny, "precision=fp32", "method=lwf")
    step = planned_step(learner)
    output = step.forward()
    expected = -output.logits[:, :4].softmax(dim=1)[range(16), output.labels].log().mean()
    torch.testing.assert_close(collect_terms(learner)["ce"].loss(step), expected)


def test_the_warm_up_is_sgd_on_the_new_rows_of_the_classifier(tiny):
    learner = learner_inside(1, *tiny, "precision=fp32", "method=lwf", "lr=0.1")
    learner.task = task = learner.scenario.tasks[1]
    expected = copy.deepcopy(learner.network)
    optimizer = torch.optim.SGD(expected.head.parameters(), lr=0.1)
    features, labels = learner.features(task.train), learner.labels[task.train]
    for epoch in range(2):
        for rows in torch.from_numpy(learner.random("warm_up", epoch).permutation(40)).split(16):
            optimizer.zero_grad()
            F.cross_entropy(expected.head(features[rows])[:, 2:4], labels[rows] - 2).backward()
            optimizer.step()
    learner.begin_task()
    torch.testing.assert_close(learner.network.state_dict(), expected.state_dict())


def test_weight_zero_with_its_options_off_is_fine_tuning(tiny):
    options = ["lambda=0", "strategies.lwf.seen_only=false", "strategies.lwf.warm_up=false"]
    off, plain = train(*tiny, "method=lwf", *options, "lr=0.05"), train(*tiny, "method=finetune", "lr=0.05")
    assert same_state(off.learner.network, plain.learner.network)
