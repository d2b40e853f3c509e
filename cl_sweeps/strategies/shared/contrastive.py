"""The supervised contrastive loss (Khosla et al., NeurIPS 2020), for X-DER and SCR.

    SupCon = mean over i of  −mean over p ∈ P(i) of  log( exp(e_i·e_p/τ) / Σ_{k ≠ i} exp(e_i·e_k/τ) )

The e_i are unit-length embeddings, and P(i) is the other rows with i's label.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def supervised_contrastive(embeddings: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """`embeddings` is (rows, d), or (heads, rows, d) for the mean over heads, and is normalised here.

    Give at least two views of each image, so that no P(i) is empty.
    """
    unit = F.normalize(embeddings, dim=-1)
    similarity = unit @ unit.mT / temperature
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    positive = (labels[:, None] == labels) & ~itself
    attraction = (similarity * positive).sum(dim=-1) / positive.sum(dim=-1)
    return (similarity.masked_fill(itself, -torch.inf).logsumexp(dim=-1) - attraction).mean()
