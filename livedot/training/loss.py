"""What training minimises."""

import torch
from torch import Tensor
from torch.nn import functional

from livedot.live.network import Images

DICE = 0.35
CONTRAST = 0.1
OUTLINE = 0.3
DEVIATION = 0.02


def loss(images: Images, background: Tensor, contrast: Tensor, drift: Tensor) -> Tensor:
    """`image_loss`, the anomalies' outline, and the likelihood of the deviations."""
    found, true = images.value.flatten(2) / background[..., None], (contrast * drift).flatten(2)
    anomalies = contrast.flatten(2)
    inside = (anomalies.log().abs() / 0.4).clamp(max=1)
    outline = functional.binary_cross_entropy_with_logits(images.anomaly_logit.flatten(2), inside)
    deviation = images.deviation.flatten(2) / background[..., None]
    likelihood = (deviation.log() + ((found - true).detach() / deviation) ** 2 / 2).mean()
    return image_loss(found, true, anomalies) + OUTLINE * outline + DEVIATION * likelihood


def image_loss(found: Tensor, true: Tensor, anomalies: Tensor) -> Tensor:
    """RMSE, soft Dice and contrast. Each is [scan, property, voxel], over the background."""
    rmse = torch.sqrt(((found - true) ** 2).mean(dim=2) + 0.01**2).mean()
    raised = (anomalies.amax(dim=2) > 1.2) & (anomalies.amin(dim=2) > 0.95)
    return rmse + _lesions(found[raised], true[raised]).sum() / raised.numel()


def _lesions(found: Tensor, true: Tensor) -> Tensor:
    """The errors in Dice and contrast, with each image cut smoothly at the middle of its range."""
    low, high = true.amin(dim=1, keepdim=True), true.amax(dim=1, keepdim=True)
    wanted = (true > (low + high) / 2).float()
    floor = found.amin(dim=1, keepdim=True).detach()
    # The mean of the brightest voxels spreads the gradient that a maximum would put on one.
    span = found.topk(8, dim=1).values.mean(dim=1, keepdim=True) - floor + 0.05
    marked = torch.sigmoid((found - floor) * (16 / span) - 8)
    size, wanted_size = marked.sum(dim=1), wanted.sum(dim=1)
    dice = 2 * (marked * wanted).sum(dim=1) / (size + wanted_size + 1)
    level = (found * marked.detach()).sum(dim=1) / size.detach()
    ratio = level * wanted_size / (true * wanted).sum(dim=1)
    # A lesion that is not yet found has no contrast to correct.
    return DICE * (1 - dice) + CONTRAST * dice.detach() * ratio.log().abs()
