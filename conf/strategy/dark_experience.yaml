# @package strategies.dark
_target_: cl_sweeps.strategies.dark_experience.DarkExperience
weight: ${method.lambda}
