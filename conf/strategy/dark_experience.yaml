# @package strategies.dark
_target_: dark_experience
weight: ${method.lambda}
