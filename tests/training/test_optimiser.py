import torch

from livedot.live import layers
from livedot.training.optimiser import Optimiser, symmetric


def test_an_ill_conditioned_fit_ends_far_closer_than_with_adam():
    torch.manual_seed(0)
    pair, wanted = [torch.nn.Linear(8, 8) for _ in range(2)], torch.randn(8, 8) / 3
    mixing = torch.logspace(0, -2, 8)[:, None] * torch.linalg.qr(torch.randn(8, 8)).Q
    ours, adam = Optimiser(pair[0].parameters()), torch.optim.Adam(pair[1].parameters())
    for step in range(400):
        inputs, rate = torch.randn(64, 8) @ mixing, 0.03 * (1 - step / 400)
        losses = [(layer(inputs) - inputs @ wanted.T).square().mean() for layer in pair]
        sum(losses).backward()
        ours.step(rate)
        adam.param_groups[0]["lr"] = rate
        adam.step()
        adam.zero_grad()
    assert losses[0] < losses[1] / 10


def test_steps_keep_a_layer_symmetric_and_a_broken_gradient_is_skipped():
    torch.manual_seed(0)
    layer = layers.Convolution(layers.Channels(3), layers.Channels(6, 4))
    turns = layers.turns(layer)
    with torch.no_grad():
        for parameter, turn in turns.items():
            parameter.copy_(symmetric(parameter, turn))
    optimiser, maps = Optimiser(layer.parameters(), turns), torch.randn(1, 5, 5, 3)
    for factor in (1, 1, torch.nan, 1):
        (factor * layer(maps) * torch.randn(1, 5, 5, 6)).sum().backward()
        optimiser.step(0.1)
    plain, turned = layer(maps), layer(maps.rot90(1, (1, 2)))
    expected = plain.rot90(1, (1, 2))[..., layers.Channels(6, 4).turned()]
    torch.testing.assert_close(turned, expected, atol=1e-4, rtol=1e-4)
