# The shipped parts, under the names that configurations and stored runs use. A name never changes; a path may.
# Raise a revision whenever a change can alter a result, and run `make digests` after any change to a part's source.
core:
  core: {revision: 1}
strategy:
  feature_projection: {path: strategies.distillation.bfp.FeatureProjection, revision: 1}
  sigmoid_distillation: {path: strategies.distillation.icarl.SigmoidDistillation, revision: 1}
  lwf: {path: strategies.distillation.lwf.LearningWithoutForgetting, revision: 1}
  fecam: {path: strategies.frozen.fecam.ClassCovariances, revision: 1}
  ncm: {path: strategies.frozen.ncm.CosineToMeans, revision: 1}
  no_steps: {path: strategies.frozen.no_steps.NoSteps, revision: 1}
  ranpac: {path: strategies.frozen.ridge.RanPac, revision: 1}
  ridge: {path: strategies.frozen.ridge.Ridge, revision: 1}
  slda: {path: strategies.frozen.slda.LinearDiscriminant, revision: 1}
  subspaces: {path: strategies.frozen.subspaces.ClassSubspaces, revision: 1}
  icf: {path: strategies.icf.CentroidRepulsion, revision: 1}
  idempotence: {path: strategies.ider.Idempotence, revision: 1}
  idempotent_distillation: {path: strategies.ider.IdempotentDistillation, revision: 1}
  second_pass: {path: strategies.ider.SecondPass, revision: 1}
  cosine_head: {path: strategies.readouts.cosine_head.UseCosineHead, revision: 1}
  nearest_mean: {path: strategies.readouts.nearest_mean.NearestMean, revision: 1}
  weight_average: {path: strategies.readouts.weight_average.WeightAverage, revision: 1}
  adopted_average: {path: strategies.regularisation.adopted_average.AdoptedAverage, revision: 1}
  cutmix: {path: strategies.regularisation.cutmix.CutMix, revision: 1}
  ewc: {path: strategies.regularisation.ewc.OnlineEwc, revision: 1}
  logit_adjustment: {path: strategies.regularisation.logit_adjustment.LogitAdjustment, revision: 1}
  si: {path: strategies.regularisation.si.SynapticIntelligence, revision: 1}
  turns: {path: strategies.regularisation.turns.Turns, revision: 1}
  turned_distillation: {path: strategies.regularisation.turns.TurnedDistillation, revision: 1}
  agem: {path: strategies.replay.agem.AveragedGem, revision: 1}
  cdd: {path: strategies.replay.cdd.CentroidDistances, revision: 1}
  semantic_memories: {path: strategies.replay.clser.SemanticMemories, revision: 1}
  dark_experience: {path: strategies.replay.der.DarkExperience, revision: 1}
  labelled_replay: {path: strategies.replay.der.LabelledReplay, revision: 1}
  experience_replay: {path: strategies.replay.er.ExperienceReplay, revision: 1}
  train_on_memory: {path: strategies.replay.er.TrainOnMemory, revision: 1}
  asymmetric_loss: {path: strategies.replay.er_ace.AsymmetricLoss, revision: 1}
  gdumb: {path: strategies.replay.gdumb.GDumb, revision: 1}
  gem: {path: strategies.replay.gem.Gem, revision: 1}
  npcl: {path: strategies.replay.npcl.Npcl, revision: 2}
  scr: {path: strategies.replay.scr.ContrastiveReplay, revision: 1}
  strong_replay: {path: strategies.replay.strong_replay.StrongReplay, revision: 1}
  future_heads: {path: strategies.replay.xder.FutureHeads, revision: 1}
  logit_margins: {path: strategies.replay.xder.LogitMargins, revision: 1}
  logit_rewriting: {path: strategies.replay.xder.LogitRewriting, revision: 1}
  separated_softmax: {path: strategies.replay.xder.SeparatedSoftmax, revision: 1}
backbone:
  convnet: {path: backbones.convnet.convnet, revision: 1}
  head: {path: backbones.head.head, revision: 1}
  mlp: {path: backbones.mlp.mlp, revision: 1}
  resnet: {path: backbones.resnet.resnet, revision: 1}
  timm: {path: backbones.timm_models.timm_model, revision: 1}
  vit: {path: backbones.vit.vit, revision: 1}
memory:
  reservoir: {path: memory.streaming.Reservoir, revision: 1}
  balanced: {path: memory.streaming.Balanced, revision: 1}
  greedy: {path: memory.streaming.Greedy, revision: 1}
  per_class: {path: memory.at_task_end.PerClass, revision: 1}
  per_task: {path: memory.at_task_end.PerTask, revision: 1}
  shrinking: {path: memory.at_task_end.Shrinking, revision: 1}
  herding: {path: memory.at_task_end.Herding, revision: 1}
  herding_per_class: {path: memory.at_task_end.HerdingPerClass, revision: 1}
  clustered: {path: memory.clustered.Clustered, revision: 1}
