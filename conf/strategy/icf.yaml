# @package strategies.icf
_target_: icf
weight: ???
margin: null
spare_own: false
refresh: false
