import pytest
from commands import results

import cl_sweeps


@pytest.mark.gpu
def test_a_run_that_shares_the_gpu_equals_the_run_alone(tiny, tmp_path):
    settings = [*tiny, "method=icf,er,ider", "seed=1,2", "backbone=resnet18", "backbone.width=16"]
    settings += ["device=cuda", "graphs=true", "epochs=6", "batch_size=8"]
    hashes = []
    for sharing in (1, 4):
        cl_sweeps.run(*settings, f"runs_per_gpu={sharing}", f"store={tmp_path / str(sharing)}")
        hashes.append({result["name"]: result["weights_sha256"] for result in results(tmp_path / str(sharing))})
    assert len(hashes[0]) == 6
    assert hashes[0] == hashes[1]
