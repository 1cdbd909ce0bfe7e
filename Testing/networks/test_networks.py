import pytest
import torch

from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.networks.blocks import Attention, TimeConv3d
from PhaseFlowCore.networks.segmenter import Segmenter
from Testing.released.samples import WEIGHTS


@pytest.fixture(scope="module")
def method():
    """The published one."""
    return Model.load(WEIGHTS, "cpu").method


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_segmenter_takes_any_size():
    labels, artefacts = Segmenter([8, 8, 8], neighbours=True, artefacts=True).eval()(torch.rand(2, 3, 37, 50))
    assert (labels.shape, artefacts.shape) == ((2, 4, 37, 50), (2, 6))


def test_the_fused_segmenter_is_the_same_function():
    network, images = Segmenter([8, 8], neighbours=False, artefacts=False), torch.rand(4, 1, 16, 16)
    network(3 * images)  # moves the batch norms' statistics off their defaults
    expected = network.eval()(images)
    torch.testing.assert_close(network.fused()(images), expected, atol=1e-5, rtol=0)


def test_the_cyclic_convolution_is_a_3d_convolution_wrapped_in_time():
    layer, video = TimeConv3d(3, 5), torch.randn(2, 4, 3, 6, 7)
    wrapped = torch.nn.functional.pad(video.transpose(1, 2), (0, 0, 0, 0, 1, 1), mode="circular")
    expected = torch.nn.functional.conv3d(wrapped, layer.weight, layer.bias, padding=(0, 1, 1)).transpose(1, 2)
    torch.testing.assert_close(layer(video.flatten(0, 1), 4), expected.flatten(0, 1), atol=1e-5, rtol=0)


def test_attention_agrees_with_torchs():
    ours, theirs = Attention(8, 2), torch.nn.MultiheadAttention(8, 2, batch_first=True)
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key_value.weight])
    theirs.in_proj_bias.data = torch.cat([ours.query.bias, ours.key_value.bias])
    theirs.out_proj.load_state_dict(ours.output.state_dict())
    tokens, context = torch.randn(3, 5, 8), torch.randn(3, 4, 8)
    torch.testing.assert_close(ours(tokens, context), tokens + theirs(ours.norm(tokens), context, context)[0])


def test_one_frame_encodes_as_that_frame_repeated(method):
    still = torch.rand(2, 1, 1, 96, 96)
    repeated = method.vae.encode(still.expand(-1, 6, -1, -1, -1))
    torch.testing.assert_close(method.vae.encode(still).expand_as(repeated), repeated, atol=1e-4, rtol=0)


def test_the_flow_hears_of_tau_phase_and_conditions_and_keeps_slices_apart(method):
    conditions = torch.zeros(2, method.network.flow.embed_conditions[0].in_features)
    inputs = [torch.randn(2, 6, 4, 12, 12), torch.zeros(2), torch.rand(2, 6), conditions]
    anatomy = method.network.encode_anatomy(torch.rand(2, 12, 96, 96), conditions)
    plain, _ = method.network.query(*inputs, anatomy)
    for index in range(len(inputs)):
        changed = [tensor.clone() for tensor in inputs]
        changed[index][0] += 0.7
        velocity, _ = method.network.query(*changed, anatomy)
        assert (velocity[0] - plain[0]).abs().max() > 1e-3
        torch.testing.assert_close(velocity[1], plain[1])
