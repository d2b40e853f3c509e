"""What format 1 stored, in today's terms."""

from typing import Any

FORMAT_1_NAMES = {
    "cl_sweeps.backbones.convnet.convnet": "convnet",
    "cl_sweeps.backbones.mlp.mlp": "mlp",
    "cl_sweeps.backbones.resnet.resnet": "resnet",
    "cl_sweeps.backbones.timm_models.timm_model": "timm",
    "cl_sweeps.backbones.vit.vit": "vit",
    "cl_sweeps.strategies.agem.AveragedGem": "agem",
    "cl_sweeps.strategies.asymmetric_loss.AsymmetricLoss": "asymmetric_loss",
    "cl_sweeps.strategies.cdd.CentroidDistances": "cdd",
    "cl_sweeps.strategies.cosine_head.UseCosineHead": "cosine_head",
    "cl_sweeps.strategies.cutmix.CutMix": "cutmix",
    "cl_sweeps.strategies.dark_experience.DarkExperience": "dark_experience",
    "cl_sweeps.strategies.ewc.OnlineEwc": "ewc",
    "cl_sweeps.strategies.feature_projection.FeatureProjection": "feature_projection",
    "cl_sweeps.strategies.future_heads.FutureHeads": "future_heads",
    "cl_sweeps.strategies.gdumb.GDumb": "gdumb",
    "cl_sweeps.strategies.gem.Gem": "gem",
    "cl_sweeps.strategies.icf.CentroidRepulsion": "icf",
    "cl_sweeps.strategies.idempotence.Idempotence": "idempotence",
    "cl_sweeps.strategies.idempotent_distillation.IdempotentDistillation": "idempotent_distillation",
    "cl_sweeps.strategies.labelled_replay.LabelledReplay": "labelled_replay",
    "cl_sweeps.strategies.logit_adjustment.LogitAdjustment": "logit_adjustment",
    "cl_sweeps.strategies.logit_margins.LogitMargins": "logit_margins",
    "cl_sweeps.strategies.logit_rewriting.LogitRewriting": "logit_rewriting",
    "cl_sweeps.strategies.lwf.LearningWithoutForgetting": "lwf",
    "cl_sweeps.strategies.nearest_mean.NearestMean": "nearest_mean",
    "cl_sweeps.strategies.npcl.Npcl": "npcl",
    "cl_sweeps.strategies.replay.ExperienceReplay": "experience_replay",
    "cl_sweeps.strategies.replay.TrainOnMemory": "train_on_memory",
    "cl_sweeps.strategies.scr.ContrastiveReplay": "scr",
    "cl_sweeps.strategies.second_pass.SecondPass": "second_pass",
    "cl_sweeps.strategies.semantic_memories.SemanticMemories": "semantic_memories",
    "cl_sweeps.strategies.separated_softmax.SeparatedSoftmax": "separated_softmax",
    "cl_sweeps.strategies.si.SynapticIntelligence": "si",
    "cl_sweeps.strategies.sigmoid_distillation.SigmoidDistillation": "sigmoid_distillation",
    "cl_sweeps.strategies.strong_replay.StrongReplay": "strong_replay",
    "cl_sweeps.strategies.weight_average.WeightAverage": "weight_average",
}


def upgraded_settings(settings: dict[str, Any]) -> dict[str, Any]:
    def renamed(spec: dict[str, Any]) -> dict[str, Any]:
        return spec | {"_target_": FORMAT_1_NAMES.get(spec["_target_"], spec["_target_"])}

    strategies = {name: renamed(spec) for name, spec in settings["strategies"].items()}
    return settings | {"backbone": renamed(settings["backbone"]), "strategies": strategies}
