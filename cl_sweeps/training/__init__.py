"""The training core: the task loop, the step, and the contract that strategies follow."""
