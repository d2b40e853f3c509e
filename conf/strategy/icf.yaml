# @package strategies.icf
_target_: cl_sweeps.strategies.icf.CentroidRepulsion
weight: ???
margin: null
spare_own: false
refresh: false
